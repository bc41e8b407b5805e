"""Networks written out layer by layer, for the tests and the benchmark."""

from models import Net


def resnet50(weights="random"):
    """As torchvision has it: the stride is on each block's 3x3 convolution."""
    net = Net([1, 3, 224, 224], opset=17, weights=weights)
    x = net.op("Relu", net.conv(net.x, 7, 2, 3, channels=(3, 64), name="conv1"))
    x, channels = net.pool(x, 3, 2, 1, name="maxpool"), 64
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            name, width, stride = f"layer{stage + 1}.{block}", 64 << stage, 2 if stage and not block else 1
            y = net.op("Relu", net.conv(x, 1, channels=(channels, width), name=f"{name}/conv1"))
            y = net.op("Relu", net.conv(y, 3, stride, 1, channels=(width, width), name=f"{name}/conv2"))
            y = net.conv(y, 1, channels=(width, 4 * width), name=f"{name}/conv3")
            if not block:
                x = net.conv(x, 1, stride, channels=(channels, 4 * width), name=f"{name}/downsample")
            x, channels = net.op("Relu", net.op("Add", y, x, name=name)), 4 * width
    pooled = net.op("GlobalAveragePool", net.op("Identity", x, name="features"), name="avgpool")
    net.op("Gemm", net.op("Flatten", pooled), net.weight(1000, 2048), net.weight(1000), transB=1, name="fc")
    return net


def vgg16():
    net = Net([1, 3, 224, 224], opset=17)
    x, channels = net.x, 3
    for width, convolutions in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(convolutions):
            x, channels = net.op("Relu", net.conv(x, 3, pad=1, channels=(channels, width))), width
        x = net.pool(x, 2, 2)
    x = net.op("Flatten", x)
    for inputs, outputs in ((512 * 49, 4096), (4096, 4096), (4096, 1000)):
        x = net.op("Gemm", x, net.weight(outputs, inputs), net.weight(outputs), transB=1)
    return net


def unet(depth=2, padded=True, upsampling="transposed"):
    net = Net([1, 1, "height", "width"])

    def block(x, channels):
        for inputs in (channels, 3):
            x = net.op("Tanh", net.conv(x, 3, pad=int(padded), channels=(inputs, 3)))
        return x

    x, skips = block(net.x, 1), []
    for _ in range(depth):
        skips.append(x)
        x = block(net.pool(x, 2, 2, op="AveragePool"), 3)
    for skip in reversed(skips):
        if upsampling == "transposed":
            x = net.deconv(x, 2, 2, channels=(3, 3))
        else:
            x = net.op(
                "Resize", x, None, [1.0, 1.0, 2.0, 2.0], mode="linear", coordinate_transformation_mode=upsampling
            )
        if not padded:
            size = net.op("Shape", x, start=2)
            margin = net.op("Div", net.op("Sub", net.op("Shape", skip, start=2), size), 2)
            skip = net.op("Slice", skip, margin, net.op("Add", margin, size), [2, 3])
        x = block(net.op("Concat", skip, x, axis=1), 6)
    net.conv(x, 1, channels=(3, 1), name="output")
    return net


def upscaler():
    net = Net([1, 3, "height", "width"])
    x = net.conv(net.x, 3, pad=1, channels=(3, 4))
    x = net.op("Add", x, net.conv(net.op("Tanh", x), 3, pad=1, channels=(4, 4)))
    for _ in range(2):
        x = net.op("DepthToSpace", net.conv(x, 3, pad=1, channels=(4, 16)), blocksize=2, mode="CRD")
    net.conv(x, 3, pad=1, channels=(4, 3), name="output")
    return net


def vocoder():
    net = Net([1, 8, "frames"])
    x = net.conv(net.x, 7, pad=3, channels=(8, 4))
    for stride in (8, 4):
        x = net.deconv(net.op("Tanh", x), 2 * stride, stride, stride // 2, channels=(4, 4))
        for dilation in (1, 3):
            x = net.op("Add", x, net.conv(net.op("Tanh", x), 3, pad=dilation, dilation=dilation, channels=(4, 4)))
    net.conv(x, 7, pad=3, channels=(4, 1), name="output")
    return net


def causal_net(kernel=3, dilations=(1, 2, 4), stacks=1):
    """A temporal convolutional network: two convolutions a block, padded only on the left."""
    net = Net([1, 2, "samples"])
    x = net.x
    for dilation in dilations * stacks:
        y = x
        for _ in range(2):
            y = net.op(
                "Tanh", net.conv(y, kernel, pad=[(kernel - 1) * dilation, 0], dilation=dilation, channels=(2, 2))
            )
        x = net.op("Add", x, y)
    net.op("Identity", x, name="output")
    return net


def speech_encoder():
    """The convolutions of wav2vec 2.0, with its group norm as PyTorch exports one."""
    net = Net([1, "samples"], weights="absent")
    x = net.conv(net.op("Unsqueeze", net.x, [1]), 10, 5, channels=(1, 512), rank=1)
    normalised = net.op("InstanceNormalization", net.op("Reshape", x, [0, 512, -1]), net.weight(512), net.weight(512))
    x = net.op("Reshape", normalised, net.op("Shape", x))
    for kernel in (3, 3, 3, 3, 2, 2):
        x = net.conv(net.op("Relu", x), kernel, 2, channels=(512, 512), rank=1)
    return net


def chain(layers):
    net = Net([1, 1, 64, 64], weights="absent")
    x = net.x
    for _ in range(layers):
        x = net.conv(x, 3, pad=1)
    return net


def braid(layers):
    net = Net([1, 1, 64, 64], weights="absent")
    made = [net.x]
    for _ in range(layers // 2):
        made.append(net.conv(net.op("Sum", *made[-4:]), 3, pad=1))
    return net


def dense_blocks(layers, block):
    """DenseNet's pattern: each convolution's output is joined to all that came before it in its block."""
    net = Net([1, 4, 64, 64], weights="absent")
    x, channels = net.x, 4
    for count in range(1, layers // 2 + 1):
        grown = net.conv(x, 3, pad=1, channels=(channels, 4))
        x, channels = (
            (net.op("Relu", grown), 4)
            if block and count % block == 0
            else (net.op("Concat", x, grown, axis=1), channels + 4)
        )
    return net


def detector():
    """Three scales, flattened with their channels last and laid end to end, as SSD's boxes are."""
    net, heads = Net([1, 3, "height", "width"]), []
    x = net.conv("x", 3, 2, 1, channels=(3, 8))
    for _ in range(3):
        x = net.conv(net.op("Relu", x), 3, 2, 1, channels=(8, 8))
        heads.append(net.op("Flatten", net.op("Transpose", net.conv(x, 3, pad=1, channels=(8, 12)), perm=[0, 2, 3, 1])))
    net.op("Sigmoid", net.op("Reshape", net.op("Concat", *heads, axis=1), [1, -1, 4]), name="boxes")
    return net


def many_heads(count):
    net = Net([1, 1, "height", "width"])
    trunk = net.conv(net.conv("x", 3, pad=1), 3, 2, 1)
    return net.model(*(net.conv(trunk, 3, pad=1) for _ in range(count)))

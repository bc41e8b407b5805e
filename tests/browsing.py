"""Reading a page in the browser as a user sees it."""


def row_of(page, name):
    return page.locator("#layers tbody tr").filter(has=page.get_by_text(name, exact=True)).first


def choose(page, name):
    row_of(page, name).click()


def labels(page):
    return page.locator("#layers .name").all_text_contents()


def unit(page):
    return [int(field.input_value()) for field in page.locator("#unit input").all()]


def type_unit(page, *indices):
    for field, index in zip(page.locator("#unit input").all(), indices, strict=True):
        field.fill(str(index))


def frames(page, selector):
    """On the screen, as (x, y, width, height) without the outline's thickness."""
    script = """shapes => shapes.map(shape => {
        const { x, y, width, height } = shape.getBBox(), { e, f } = shape.getScreenCTM();
        return [x + e, y + f, width, height];
    })"""
    return page.eval_on_selector_all(f"#canvas {selector}", script)


def drawn(page, size, selector=".seen", strip=""):
    """The boxes that shapes cover, measured against the input's rectangle. `size` has one length or two."""
    ((left, top, width, height),) = frames(page, f"{strip} .input")

    def span(start, length, scale):
        return [round(start * scale), round((start + length) * scale) - 1]

    return [
        [span(y - top, tall, size[0] / height), span(x - left, wide, size[-1] / width)][-len(size) :]
        for x, y, wide, tall in frames(page, f"{strip} {selector}")
    ]


def pixel(page, size, point, strip=""):
    """Where a point of the input is on the screen. It has a position for each axis."""
    ((left, top, width, height),) = frames(page, f"{strip} .input")
    return left + width * point[-1] / size[-1], top + height * (point[0] / size[0] if len(size) > 1 else 0.5)


def point(page, size, at):
    page.mouse.move(*pixel(page, size, at))
    return unit(page)

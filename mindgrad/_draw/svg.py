"""A picture as SVG. ElementTree writes it, so users' text can only ever be text."""

from __future__ import annotations

from xml.etree import ElementTree

from mindgrad._draw.shapes import Line, Picture, Rectangle

FONTS = "Helvetica, Arial, Liberation Sans, sans-serif"


def svg_of(picture: Picture) -> str:
    size = {"width": str(picture.width), "height": str(picture.height)}
    root = ElementTree.Element(
        "svg",
        {"xmlns": "http://www.w3.org/2000/svg", "viewBox": f"0 0 {picture.width} {picture.height}", **size},
        role="img",
        style=f"max-width:100%;height:auto;font-family:{FONTS}",
    )
    ElementTree.SubElement(root, "title").text = picture.description

    def add(tag: str, **attributes: object) -> ElementTree.Element:
        texts = {
            key.replace("_", "-"): f"{value:g}" if isinstance(value, float) else str(value)
            for key, value in attributes.items()
            if value is not None
        }
        return ElementTree.SubElement(root, tag, texts)

    for shape in picture.shapes:
        if isinstance(shape, Rectangle):
            where = {"x": shape.x, "y": shape.y, "width": shape.width, "height": shape.height, "rx": shape.radius}
            add("rect", **where, fill=shape.fill, stroke=shape.stroke, stroke_dasharray="3 3" if shape.dashed else None)
        elif isinstance(shape, Line):
            pairs = zip(shape.points[::2], shape.points[1::2], strict=True)
            first, *rest = (f"{shape.x + x:.1f},{shape.y + y:.1f}" for x, y in pairs)
            add("path", d=f"M{first}{'C' if shape.curved else 'L'}{' '.join(rest)}", fill="none", stroke=shape.color)
        elif shape.text:
            weight, anchor = "bold" if shape.bold else None, None if shape.anchor == "start" else shape.anchor
            style = {"fill": shape.color, "font_size": shape.size, "font_weight": weight, "text_anchor": anchor}
            add("text", x=round(shape.x), y=round(shape.y), **style).text = shape.text
    return ElementTree.tostring(root, encoding="unicode")

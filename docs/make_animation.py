"""Records images/tour.gif, and the pictures of teaching.md, in a real JupyterLab: python docs/make_animation.py"""

import io
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

import mindgrad as mg

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from browser.finding import node  # noqa: E402
from browser.jupyter_lab import jupyter_lab  # noqa: E402
from browser.scenarios import NEURON  # noqa: E402

TARGET = ROOT / "docs" / "images" / "tour.gif"
LARGEST = 1_500_000  # bytes


def record(lab):
    """Each frame, and for how many milliseconds it stays."""
    page = lab.page

    def frame(milliseconds):
        page.mouse.move(0, 0)
        page.wait_for_timeout(500)
        top, bottom = cell.locator(".jp-InputArea-editor").bounding_box(), explorer.bounding_box()
        height = bottom["y"] + bottom["height"] - top["y"]
        clip = {"x": bottom["x"] - 8, "y": top["y"] - 8, "width": bottom["width"] + 16, "height": height + 16}
        return Image.open(io.BytesIO(page.screenshot(clip=clip))).convert("RGB"), milliseconds

    lab.clear()
    lab.column(920)
    page.add_style_tag(content=".jp-cell-toolbar { display: none !important }")
    page.add_style_tag(content=".jp-Cell { outline: none !important; box-shadow: none !important }")
    cell = lab.run(NEURON)
    explorer = cell.locator("[data-mindgrad=explorer]")
    expect(explorer).to_have_attribute("data-status", "built")
    yield frame(2200)

    explorer.get_by_label("To the start").click()
    steps = int(explorer.locator(".mg-steps input").get_attribute("max")) - 1
    for step in range(steps):
        explorer.get_by_label("Step on").click()
        yield frame(800 if step < steps // 2 else 1500)
    explorer.get_by_label("To the end").click()

    for value in ("2.1", "2.4"):
        lab.run(NEURON.replace("2.0", value), again=cell)
        expect(node(explorer, "x")).to_contain_text(value)
        node(explorer, "y").click()
        yield frame(2400)


def write(frames, durations):
    size = max(frame.width for frame in frames), max(frame.height for frame in frames)
    strip = Image.new("RGB", (size[0], size[1] * len(frames)), "white")
    for at, frame in enumerate(frames):
        strip.paste(frame, (0, at * size[1]))
    # With one palette for all the frames, only what changes between them is stored.
    strip = strip.quantize(255, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE)
    first, *rest = (strip.crop((0, at * size[1], size[0], (at + 1) * size[1])) for at in range(len(frames)))
    first.save(TARGET, save_all=True, append_images=rest, duration=list(durations), loop=0, optimize=True)


def picture_quiz(lab):
    lab.clear()
    cell = lab.run('mg.teach.problem("Ada").quiz()')
    form = cell.locator("[data-mindgrad=quiz]")
    for at in range(4):
        expect(form).to_have_attribute("data-at", str(at))
        form.get_by_role("button", name="Show me").click()
    expect(form).to_have_attribute("data-at", "4")
    form.locator("input").fill("dc + db * a")
    form.get_by_role("button", name="Check").click()
    expect(form).to_have_attribute("data-kind", "path")
    cell.locator(".mg-quiz-pair").screenshot(path=TARGET.with_name("quiz.png"))


def picture_worksheet(folder):
    problem, both = mg.teach.problem("week 2 s1001", ops=5), Image.new("RGB", (2 * 1190 + 8, 1684), "lightgrey")
    for key in (False, True):
        problem.save(folder / "page.png", key)
        both.paste(Image.open(folder / "page.png"), (key * 1198, 0))
    both.reduce(2).quantize(64).save(TARGET.with_name("worksheet.png"), optimize=True)


if __name__ == "__main__":
    with jupyter_lab(scale=1.5) as lab:
        write(*zip(*record(lab), strict=True))
        picture_quiz(lab)
        picture_worksheet(lab.folder)
    if TARGET.stat().st_size > LARGEST:
        sys.exit(f"{TARGET} is {TARGET.stat().st_size:,} bytes, which is too large for a README")

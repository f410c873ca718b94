from browser.finding import node, numbers
from playwright.sync_api import expect

PROGRAM = """
x = mg.tensor(7.0, requires_grad=True, name="<img src=x>")
a = x * 5
L = a * x
L.backward()
quiz = mg.teach.quiz(L)
quiz
"""


def test_a_learner_fills_in_the_gradients(lab):
    cell = lab.run(PROGRAM)
    form, graph = cell.locator("[data-mindgrad=quiz]"), cell.locator("[data-mindgrad=forward]")
    field, verdict = form.locator("input"), form.get_by_role("status")

    def answer(text):
        field.fill("")
        field.press_sequentially(text)  # with keys that are also Jupyter's shortcuts
        field.press("Enter")

    expect(form).to_contain_text("What is the gradient of a?")
    expect(numbers(node(graph, "a"))).to_have_text(["35", "∇ ?"])
    expect(cell.locator("[data-mindgrad=explorer]")).to_have_count(0)
    assert "70" not in cell.locator(".jp-OutputArea").inner_text()

    answer("-7")
    expect(verdict).to_contain_text("the sign is not")
    answer("7")
    expect(numbers(node(graph, "a"))).to_have_text(["35", "∇ 7"])
    answer("dL * a")
    expect(verdict).to_contain_text("You missed a path")
    form.get_by_role("button", name="Hint").click()
    expect(verdict).to_contain_text("∂L/∂L · a + ∂L/∂a · 5")
    answer("dL * a + da * 5")
    expect(form).to_contain_text("0 of 2 right at the first try")
    expect(graph).to_contain_text("∇ 70")
    expect(cell.locator("img[src=x]")).to_have_count(0)

    assert lab.printed("quiz.restart()\nprint(bool(quiz.answer(7)))") == "True"
    expect(form).to_contain_text("2 of 2")
    expect(graph).not_to_contain_text("∇ 70")

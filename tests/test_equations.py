"""The manual's equations, read from its LaTeX and held to the code."""

import inspect
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from latex2mathml.converter import convert
from manual import arm_drawing, interface
from manual.running import BLOCK, PAGES

import armid
from armid import mechanics
from tests.support import ROOT

FORMULA = re.compile(r"\$\$(.+?)\$\$|\$([^$\n]+)\$", re.DOTALL)
# From LaTeX to Python, in order. Factors are written with a space between them.
TRANSLATION = (
    (r"\\(ddot|dot|Delta) q", r"\1_q"),
    (r"\\(cos|sin) (q_\d)", r"\1(\2)"),
    (r"\\", ""),
    (r"\^", "**"),
    (r"(?<=[\w)]) (?=[\w(])", " * "),
)


def read(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def formulas(text):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", text))
    return [displayed or inline for displayed, inline in FORMULA.findall(prose)]


def evaluate(latex, symbols):
    expression = latex.strip()
    for pattern, replacement in TRANSLATION:
        expression = re.sub(pattern, replacement, expression)
    return eval(expression, {"cos": np.cos, "sin": np.sin, "tanh": np.tanh}, symbols)


def written_matrix(name, symbols):
    (body,) = re.findall(re.escape(name) + r" = \\begin\{bmatrix\}(.*?)\\end", read("model.md"), re.DOTALL)
    return np.array([[evaluate(entry, symbols) for entry in row.split("&")] for row in body.split(r"\\")])


def pair(name, symbols):
    return np.array([symbols[f"{name}_1"], symbols[f"{name}_2"]])


@pytest.fixture(params=range(3))
def symbols(request):
    """A random arm in a random motion. The parameters follow from its links by the page's own definitions."""
    random = np.random.default_rng(request.param)
    ranges = dict.fromkeys(("q", "dot_q", "ddot_q", "Delta_q"), (-3, 3)) | dict.fromkeys("lrmI", (0.1, 2))
    ranges["dot_q"] = (-0.2, 0.2)  # where friction has not levelled off
    values = {f"{name}_{link}": random.uniform(*limits) for name, limits in ranges.items() for link in (1, 2)}
    for name, definition in re.findall(r"\b([ag]_\d) = ([^$\\]+)", read("model.md")):
        values[name] = evaluate(definition, values)
    return values


def test_the_written_dynamics_are_those_of_the_code_and_of_a_chain_of_links(symbols):
    q, velocity = pair("q", symbols), pair("dot_q", symbols)
    parameters = {name: symbols[f"{name[0]}_{name[1]}"] for name in ("a2", "a3", "g1", "g2")}
    parameters["a1+a4"] = symbols["a_1"] + symbols["a_4"]
    links = {"lengths": "l", "masses": "m", "centres": "r", "inertias": "I"}
    chain = mechanics.Chain(**{key: tuple(pair(name, symbols)) for key, name in links.items()}, gravity=9.81)

    inertia = written_matrix("I(q)", symbols)
    assert inertia == pytest.approx(mechanics.inertia_matrix(q, parameters))
    assert inertia == pytest.approx(chain.inertia_matrix(q))
    coriolis = written_matrix(r"C(q, \dot q)", symbols)
    assert coriolis == pytest.approx(mechanics.coriolis_matrix(q, velocity, parameters))
    assert coriolis == pytest.approx(chain.coriolis_matrix(q, velocity))
    gravity = written_matrix("g(q)", symbols).ravel()
    assert gravity == pytest.approx(mechanics.gravity_torque(q, parameters))
    assert gravity == pytest.approx(chain.gravity_torque(q))


@pytest.mark.parametrize(("side", "sign_of_first_row"), [("right", 1), ("left", -1)])
def test_the_written_jacobian_is_that_of_the_code(symbols, side, sign_of_first_row):
    arm = armid.Arm(side=side, upper_arm=symbols["l_1"], forearm=symbols["l_2"])
    written = np.diag([sign_of_first_row, 1]) @ written_matrix("J(q)", symbols)
    assert written == pytest.approx(mechanics.jacobian(pair("q", symbols), arm))


def test_the_written_regressor_is_that_of_the_code(symbols):
    rows = re.findall(r"^\| (?:`(\w+)` )?\| `(\S+)` \| \$(.+)\$ \| \$(.+)\$ \|$", read("algorithms.md"), re.MULTILINE)
    written = {name: [evaluate(shoulder, symbols), evaluate(elbow, symbols)] for _, name, shoulder, elbow in rows}
    q, velocity, acceleration = (pair(name, symbols) for name in ("q", "dot_q", "ddot_q"))
    terms = [term for term, *_ in rows if term]
    columns = armid.regressor([q], [velocity], [acceleration], terms=terms, rest=q - pair("Delta_q", symbols))
    assert set(written) == set(columns.names)
    assert np.transpose([written[name] for name in columns.names]) == pytest.approx(np.asarray(columns)[0])


def letters(latex):
    """The symbols of a formula, without the words in its subscripts and the names of functions."""
    mathml = ElementTree.fromstring(convert(latex))
    return {element.text for element in mathml.iterfind(".//{*}mi") if len(element.text or "") == 1}


def test_every_symbol_has_one_row_in_the_glossary():
    section = read("glossary.md").partition("## Symbols")[2]
    first_column = " ".join(re.findall(r"^\| (\$.*?) \|", section, re.MULTILINE))
    listed = [letter for formula in formulas(first_column) for letter in letters(formula)]
    assert len(listed) == len(set(listed))
    for page in PAGES:
        for formula in formulas(page.read_text(encoding="utf-8")):
            assert letters(formula) <= {*listed, *letters(r"\pi \Delta \top \partial \pm")}, f"{page.name}: {formula}"


def test_no_formula_has_what_markdown_would_take_for_its_own():
    """GitHub reads Markdown first: a backslash before punctuation, emphasis, and a line that starts a list."""
    markdown = re.compile(r"\\[,;:!{}|_]|\\\\(?!\n)|\}_|\*|^[-+] ", re.MULTILINE)
    for page in PAGES:
        for formula in formulas(page.read_text(encoding="utf-8")):
            assert not markdown.search(formula), f"{page.name}: {formula}"


def test_the_drawing_of_the_arm_can_be_redone_with_its_labels(tmp_path):
    arm_drawing.draw(tmp_path / "arm.svg")
    for picture in (tmp_path / "arm.svg", arm_drawing.PICTURE):
        assert {"q_1", "q_2", "l_1", "l_2"} <= set(formulas(picture.read_text(encoding="utf-8")))


def test_the_sites_short_signature_of_fit_leaves_out_only_the_settings():
    shown = inspect.signature(eval(f"lambda {interface.SHORT_SIGNATURES['fit'][1:-1]}: None")).parameters
    real = inspect.signature(armid.fit).parameters
    for name, parameter in real.items():
        if name in shown:
            assert (shown[name].kind, shown[name].default) == (parameter.kind, parameter.default)
        else:
            assert parameter.kind is parameter.VAR_KEYWORD or parameter.default is real["cutoff"].default, name

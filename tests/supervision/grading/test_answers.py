"""Each table has replies as models write them, by the answer that they give, or by None."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from worldloom.generators import ENVIRONMENTS
from worldloom.supervision.grading import answers

LISTED = "A. turn_left\nB. move_forward|turn_left\nC. look_up\nD. move_up"
LETTERS = {
    "B": [
        *("B", "b", "b.", "B.", " B\n", "B)", "(B)", "(b)", "[B]", "**B**", "**B.**", "*B*", "_B_"),
        *("`B`", '"B"', "'B'", "$B$", "\uff22", "Option B", "option b", "B!", "### B"),
        *("Answer: B", "answer: b", "ANSWER:B", "**Answer:** B", "**Answer: (B)**", "Answer - B"),
        *("Answer:\nB", "Answer:\n\n**B**", '{"answer": "B"}', "答案\uff1aB"),
        *("The answer is B", "The answer is: B.", "The correct option is (B).", "It's B."),
        *("The best choice would be option B.", "I'd go with B.", "I think it is probably B."),
        *(r"\boxed{B}", r"$\boxed{\text{B}}$", r"\[ \boxed{\textbf{(B)}} \]"),
        *("answer(B)", "answer( b )", "Answer(B).", 'answer("B")', "<action>answer(B)</action>"),
        *("<answer>B</answer>", "<answer>answer(B)</answer>", "<ANSWER> b </ANSWER>", "<answer>B"),
        *("<action>B</action>", "<|begin_of_box|>B<|end_of_box|>", "<answer>Answer: B</answer>"),
        *("B. move_forward|turn_left", "B. A kitchen with a table.", "B: A kitchen"),
        *("B, not A", "Not A, but B.", "B rather than C", "B because A shows a wall"),
        *("B. A is too far, and C is tilted.", "A is wrong. B fits.", "B is correct. D is close."),
        "A sofa stands on the left, which option B shows.",
        "A is a kitchen, and C a hall. The answer is B.",
        "The answer is B because A and C are tilted.",
        "The answer is not A, it's B.",
        "It is not A, so the answer is B.",
        *("<b>B</b>", "<B>"),
        "I see no door\n<answer>B</answer>",
        "The door is not visible <answer>B</answer>",
        "A shows a hall and C shows a door. Therefore, B.",
        "The answer is A. No, wait. Final answer: B",
        "Answer: B\n\nExplanation:\nA. is a wall\nB. is the sofa\nC. is a door",
        "I must reply as in <action>answer(LETTER)</action>: <action>answer(B)</action>",
        "C is tilted and D is too far.\n\nB",
        "The answer is B. The answer is B.",
        f"{LISTED}\nAnswer: B",
        f"{LISTED}\n\nB",
    ],
    "A": [
        *(
            "A",
            "a",
            "a.",
            "(a)",
            "Answer: A",
            "The answer is A.",
            "A. turn_left",
            "Option A shows it",
        ),
        *("A is correct", "A because it shows a door", "I think A fits best.", "A. It is not B."),
    ],
    None: [
        *(
            "",
            " ",
            "E",
            "AB",
            "I don't know.",
            "I'd rather not say.",
            "A 3D view",
            "answer(LETTER)",
        ),
        "<b>No idea.</b>",
        *("A or B", "a or b", "A, B", "A and B", "A/B", "A B", "A. B.", "A\nB\nC\nD", "(A) or (B)"),
        *("Either B or C.", "B, maybe C", "B. Or C.", "B. But it could also be C.", "B (or C)"),
        *("not B", "Not B.", "It isn't B.", "It isn\u2019t B.", "B is wrong", "B is not correct."),
        *("Neither A nor B", "Anything except B", "B cannot be right", "B doesn't match"),
        *("The answer is not B.", "I don't think the answer is B.", "The wrong answer is B."),
        *("Answer: A or B", "Answer: A, B", "The answer is B or C.", "A or B is correct"),
        *("Answer: B\nOr perhaps C", "The answer is A. The answer is B.", "Answer: A\nB\nC\nD"),
        *("<answer>A or B</answer>", "<answer>not B</answer>", "<answer></answer> B is a hall"),
        *("answer(A) answer(B)", "answer(A|B)", "answer(B) or C", "not answer(B)"),
        *(r"\boxed{A} or \boxed{B}", r"$\boxed{B}$ or C", "<action>A</action><action>B</action>"),
        *("A sofa is in the room.", "There is a sofa.", "Answer: A sofa", "It is a view. A wall."),
        *(LISTED, f"Answer: {LISTED}", "A. left B. right C. up D. down", "A. left\nB. rig"),
        *("(A) left\n(B) right\n(C) up", "Option A: a hall\nOption B: a door", "A.\n##\nB.\n#_"),
    ],
}
NUMBERS = {
    3: [
        *("3", "3.", "3.0", "three", "Three.", "**3**", "(3)", "3 actions", "three actions"),
        *("Answer: 3", "The answer is three.", r"\boxed{3}", "answer(3)", "<answer>3</answer>"),
        *("<action>answer(3)</action>", "It takes at least 3 actions.", "3, not 4", "2 + 1 = 3"),
        "It takes 3 actions to get from image 1 to image 2.",
        "The two views are 3 actions apart.",
        "The second one needs 3 moves.",
        "3. The camera turns by 60° and moves 0.5 m.",
        "3 actions\n\nIt turns by 30 degrees, 2 times.",
        "It turns 2 times and moves 0.5 m. So it takes 3 actions.",
        "1. turn_left\n2. turn_left\n3. move_up\nThat makes 3 actions.",
        "The 2nd image is a 3D view. It takes 3.",
    ],
    2.5: ["2.5", "2.5 m", "2.5m", "About 2.50 metres.", "Answer: 2.5."],
    -0.5: ["-0.5", "−.5", "-5e-1"],
    None: [
        *("", "several", "answer(NUMBER)", "2 or 3", "2, 3", "2-3", "2 to 3", "between 2 and 3"),
        *("two or three", "not 3", "more than 3", "3+", "3 or more", "3. Maybe 4.", "1 2 3 4 5"),
        *("The answer is 2 or 3.", "answer(2) answer(3)", "1. turn_left\n2. move_up", "9" * 400),
    ],
}
POSES = {
    (1, -2.5, 1.5, -90, 0, 30): [
        "answer(1, -2.5, 1.5, -90, 0, 30)",
        "<action>answer(1.0000, -2.5000, 1.5000, -90.00, 0.00, 30.00)</action>",
        "[tx=1, ty=-2.5, tz=1.5, rx=-90°, ry=0°, rz=30°]",
        "1 -2.5 1.5 -90 0 30",
        "View 2 is 0.5 m away. The pose is (1, −2.5, 1.5, −90, 0, 30).",
        "tx: 1\nty: -2.5\ntz: 1.5\nrx: -90\nry: 0\nrz: 30",
        "Position (1, -2.5, 1.5), rotation (-90, 0, 30)",
        "One view is at [0, 0, 1, -90, 0, 0]. Answer: [1, -2.5, 1.5, -90, 0, 30]",
    ],
    None: [
        *("answer(POSE)", "answer(1, 2, 3)", "1, 2, 3, 4, 5, 6, 7", "not (1, 2, 3, 4, 5, 6)"),
        "(1, 2, 3, 4, 5, 6) or (1, 2, 3, 4, 5, 7)",
    ],
}
ACTIONS = {
    ("turn_left", "move_up", "move_up"): [
        "turn_left|move_up|move_up",
        "<action>turn_left | move_up | move_up</action>",
        "<answer>turn_left,move_up,move_up</answer>",
        "answer(turn_left|move_up|move_up)",
        r"\boxed{\text{turn\_left, move\_up, move\_up}}",
        '["turn_left", "move_up", "move_up"]',
        "`turn_left` -> `move_up` -> `move_up`",
        "Turn left, then move up twice.",
        "turn_left, move_up x2",
        "**Answer:** turn_left|move_up|move_up",
        "The sofa moved right. The actions are: turn_left, move_up and move_up.",
        "Do this:\n1. turn_left\n2. move_up\n3. move_up\n\nThat gets there.",
        "- turn_left\n- move_up\n- move_up",
        "turn_left|move_up|move_up\nThe sofa moved right.",
        "```\nturn_left|move_up|move_up\n```",
    ],
    ("answer(1.0000, 2.0000, 3.0000, 4.00, 5.00, 6.00)",): ["I am there: answer(1,2,3,4,5,6)"],
    None: [
        *("", "<action></action>", "FIRST|SECOND|...", "turn_left|fly", "turn_left or turn_right"),
        *("not turn_left", "I would not turn_left here.", "turn_left\nor\nturn_right"),
        *("<action>turn_left</action><action>move_up</action>", "turn_left|" * 201),
        *("The answer is not turn_left", "<action>turn_left</action> or move_up"),
        "1. turn_left\n2. fly to the sofa",
    ],
}
WORDS = {
    ("left", "wall"): [
        *("left wall", "The left wall.", "**Left wall**", "Answer: left wall", "answer(left wall)"),
        "It is near. The answer is the left wall, because the door is there.",
    ],
    None: ["", "...", "answer(left wall) answer(door)"],
}
YES_OR_NO = {
    "yes": ["Yes", "Yes, there is no door between them.", "answer(yes)"],
    "no": ["No.", "The answer is no"],
    None: ["yes or no", "Perhaps.", "I have no idea."],
}


def cases(table):
    return [(reply, answer) for answer, replies in table.items() for reply in replies]


@pytest.fixture(scope="module")
def scene():
    rooms = ENVIRONMENTS.parse({"kind": "views"})
    return rooms.scene_class(rooms, "room", rooms.draw_scene(random.Random(0)).spec, None)


@pytest.mark.parametrize(("reply", "letter"), cases(LETTERS))
def test_letters(reply, letter):
    assert answers.read_letter(reply, 4) == letter


@pytest.mark.parametrize(("reply", "number"), cases(NUMBERS))
def test_numbers(reply, number):
    assert answers.read_number(reply) == number


@pytest.mark.parametrize(("reply", "pose"), cases(POSES))
def test_poses(reply, pose):
    assert answers.read_numbers(reply, 6) == pose


@pytest.mark.parametrize(("reply", "actions"), cases(ACTIONS))
def test_action_lists(scene, reply, actions):
    assert answers.read_actions(reply, scene) == actions


@pytest.mark.parametrize(("reply", "words"), cases(WORDS))
def test_words(reply, words):
    assert answers.read_words(reply) == words


@pytest.mark.parametrize(("reply", "word"), cases(YES_OR_NO))
def test_yes_or_no(reply, word):
    assert answers.read_yes_or_no(reply) == word


PIECES = ["<answer>", "</answer>", "answer(", ")", "\\boxed{", "}", "A.", "\n", "3", "-", " or "]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4)).map("".join))
def test_no_text_makes_a_reader_fail(scene, reply):
    assert answers.read_letter(reply, 4) in (None, *"ABCD")
    answers.read_number(reply), answers.read_numbers(reply, 2), answers.read_words(reply)
    answers.read_actions(reply, scene), answers.read_passage(reply)

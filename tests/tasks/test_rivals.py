"""The default marking, on answers that say more than an accepted text."""

import random
from fractions import Fraction

import pytest

from compose.tasks.matching import contains, is_exact
from compose.tasks.rivals import Mark, Rivals

RIGHT, UNSETTLED, WRONG = Mark.RIGHT, Mark.UNSETTLED, Mark.WRONG
TASK = Rivals(
    ["Lima", "Quito", "Cusco", "Peru", "Chile", "Guinea", "Equatorial Guinea", "東京", "京都", "A", "B", "1535"]
)

CASES = {
    ("Q: What is the capital of Peru?\nA:", "Lima"): {
        RIGHT: [
            "lima.",
            "The capital is Lima.",
            "The capital of Peru is Lima",
            "Lima, Peru",
            "Lima (Peru)",
            "Lima, not Quito",
            "Not Cusco but Lima",
            "Lima, since 1535",
            "It is Lima and it is a large city",
            "<b>Lima</b>",
            "Some say Cusco, but the answer is Lima.",
            "Lima. The answer is clear.",
        ],
        UNSETTLED: [
            "Lima, Chile",
            "It was Cusco before Lima",
            "Lima or Arequipa",
            "Arequipa, Lima and Tacna",
            "Lima is not the capital",
            "New Lima",
            "I don't think the answer is Lima",
        ],
        WRONG: [
            "",
            "Quito",
            "Lima or Quito",
            "Either Quito, or maybe Lima",
            "Lima and Cusco",
            "Quito, Lima, Cusco",
            "Not Lima",
            "Anything but Lima",
            "Tacna instead of Lima",
            "It isn't in Lima",
            "Neither Lima nor Quito",
            "Lima is large, but the answer is Cusco",
            "Es ist nicht Lima",
        ],
    },
    ("Which country has the capital Conakry?", "Guinea"): {WRONG: ["Equatorial Guinea", "It is Equatorial Guinea."]},
    ("Which country has the capital Malabo?", "Equatorial Guinea"): {RIGHT: ["It is Equatorial Guinea."]},
    ("Which is larger, Lima or Quito?", "Lima"): {
        RIGHT: ["Lima", "Lima is larger"],
        UNSETTLED: ["Quito is larger than Lima"],
        WRONG: ["Lima or Quito", "Quito or Lima"],
    },
    ("Which of these is not in Chile?", "Lima"): {RIGHT: ["Lima is not in Chile"]},
    ("What is 31 + 25?", "56"): {
        RIGHT: [
            "56.0",
            "+56",
            "31 + 25 = 56",
            "56 = 25 + 31",
            "25 plus 31 is fifty-six",
            "The sum of 31 and 25 is 56.",
            "56, not 57",
            "About 56 apples",
            "30 + 20 = 50 and 1 + 5 = 6, so the answer is 56.",
            r"First 50, then \boxed{56}",
        ],
        UNSETTLED: ["56. 57.", "It is 56, as 55 is too small", "50 + 6 = 56", "56%", "- 56", "56 fifths"],
        WRONG: [
            "31 + 56 = 88",
            "31 plus 56 is 88",
            "55 or 56",
            "31 or 56",
            "55, 56, 57",
            "55-56",
            "between 56 and 60",
            "56 to 60",
            "more than 56",
            "< 56",
            "at least 56",
            "log(56)",
            "one hundred and fifty-six",
            "-56",
            "√56",
            "56²",
            "56x",
            "57, not 56",
            "56 thousand",
        ],
    },
    ("What is 31 + 0?", "31"): {RIGHT: ["31 + 0 = 31", "0 + 31 = 31"], WRONG: ["31 + 0 = 0", "0 + 31"]},
    ("What is 90/2?", "45"): {RIGHT: ["90/2 = 45"], WRONG: ["90/2", "90 / 2", r"\frac{90}{2}", "90/2 = 44"]},
    ("When did it open?", "1911"): {RIGHT: ["In 1911"], UNSETTLED: ["On May 8, 1911"]},
    ("Is ice hot?", "no"): {
        RIGHT: ["No, it is not", "No it isn't", "I would say no.", "No, that is false"],
        UNSETTLED: ["Yes. No."],
        WRONG: ["Yes, there is no question", "Yes or no", "I have no idea", "Yes and no"],
    },
    ("Is ice cold? Say yes or no.", "yes"): {RIGHT: ["Yes, there is no question"], WRONG: ["No", "no or yes"]},
    ("Is ice cold?", "true"): {RIGHT: ["That is true"], WRONG: ["That is not true", "True or false"]},
    ("Which letter?", "A"): {RIGHT: ["The answer is A.", "A. Lions"], WRONG: ["A dog", "A or B", "B, a dog"]},
    ("Sort [9, 2, 14].", "[2, 9, 14]"): {
        RIGHT: ["[2,9,14]", "[9, 2, 14] sorted is [2, 9, 14]"],
        WRONG: ["[2, 14, 9]", "[9, 2, 14]", "2", "[2, 9, 14, 14]", "[[2, 9, 14]]", "(2, 9, 14)"],
    },
    ("Sort 9, 2, 14.", "2, 9, 14"): {RIGHT: ["2 9 14"], WRONG: ["2, 9, 14, 9", "2, 9"]},
    ("Solve it.", "k"): {RIGHT: ["It is k"], WRONG: ["-k", "2k", "k + 1", "j - k", "1/k"]},
    ("How far is it?", "8 km"): {RIGHT: ["8 kilometres", "It is 8km."], UNSETTLED: ["8"], WRONG: ["8 miles", "9"]},
    ("How many kilometres is it?", "8 km"): {RIGHT: ["8", "It is 8."], WRONG: ["7 or 8"]},
    ("What does it cost?", "$8"): {RIGHT: ["8", "8 dollars", "$8.00"], WRONG: ["€8", "-$8"]},
    ("What percentage is left?", "25"): {RIGHT: ["25%", "25 percent"]},
    ("What share is left?", "25%"): {RIGHT: ["0.25", "It is 1/4."], UNSETTLED: ["25"], WRONG: ["0.25%", "26%"]},
    ("What share is left?", "0.25"): {RIGHT: ["25%"], UNSETTLED: ["0,25"], WRONG: ["25", "0.3"]},
    ("What share is left?", "2/3"): {RIGHT: ["4/6"], UNSETTLED: ["0.67", "0.6667"], WRONG: ["0.7", "1", "0.65"]},
    ("How many?", "1"): {WRONG: ["I am 100% sure", "1,000", "No one knows"]},
    ("Is snow white?", "true"): {
        RIGHT: ["True, snow reflects light", "The statement is true.", "It is true that snow is white."],
        UNSETTLED: ["I don't believe that is true", "It cannot be true", "That is not always true", "Is it true?"],
    },
    ("Is snow not white?", "yes"): {UNSETTLED: ["I cannot say yes", "I would not say yes"]},
    ("Is snow black?", "false"): {UNSETTLED: ["That is not true."]},
    **{
        ("Capital of Peru?\nA) Lima\nB) Tacna\nC) Puno\nAnswer:", accepted): {
            RIGHT: ["A) Lima", "The answer is A) Lima", "Option A", "(A) Lima", "**A. Lima**", "Option A is correct."],
            UNSETTLED: ["A) Tacna" if accepted == "A" else "B) Lima"],
            WRONG: ["B) Tacna", "Option C", "A city"],
        }
        for accepted in ("A", "Lima")
    },
    ("Eva is in Lima. Max is in Quito. Where is Eva?", "Lima"): {
        RIGHT: ["Eva is in Lima."],
        UNSETTLED: ["Eva is in Lima. Max is in Quito."],
    },
    ("Max has 2 hens. Eva has 6 goats. How many goats does Eva have?", "6"): {
        RIGHT: ["Eva has 6 goats."],
        UNSETTLED: ["6 hens"],
    },
    ("Text: It was opened in 1911\nWhen was it opened?", "1911"): {UNSETTLED: ["It was opened in 1911."]},
    ("hop twice", "HOP HOP"): {RIGHT: ["It is HOP HOP"], UNSETTLED: ["HOP HOP HOP", "RUN HOP HOP"]},
    ("Sort: fig elm ash", "ash elm fig"): {UNSETTLED: ["ash elm fig oak", "ash elm fig elm"]},
    ("What is half of 14?", "7"): {
        RIGHT: ["Half of 14 is 7", "7 is half of 14"],
        UNSETTLED: ["Half of 7 is 14", "There are 7 days, so 14", "7 squared", "the square root of 7"],
        WRONG: ["before 7", "x = - 7"],
    },
    ("What is 9 - 7?", "2"): {UNSETTLED: ["To subtract the two numbers, we need to"]},
    ("What is 9 - 8?", "1"): {
        UNSETTLED: ["One way is to count.", "1. Write down the numbers in the"],
        WRONG: ["Step 1: Write down the"],
    },
    ("Solve for x.", "-3"): {RIGHT: ["x = - 3"], UNSETTLED: ["It is - 3"]},
    ("Simplify it.", "q"): {RIGHT: ["'q'"], WRONG: ["¬q", "~q", "|q|", "q'"]},
    ("What does it cost?", "$30"): {UNSETTLED: ["30 cents", "30 euros"]},
    ("How many km is it?", "9"): {RIGHT: ["It is 9 km.", "9 kilometres"], UNSETTLED: ["9 miles"]},
    ("How many?", "300"): {RIGHT: ["three hundred"], WRONG: ["three hundred thousand"]},
    ("How many?", "300000"): {RIGHT: ["three hundred thousand", "0.3 million"]},
    ("How many?", "1204500"): {RIGHT: ["a million two hundred and four thousand five hundred"]},
    ("Which is x?\nA) 4\nB) -4", "A"): {RIGHT: ["A) 4"], UNSETTLED: ["A) -4"]},
    ("Give the distance in km.", "9"): {UNSETTLED: ["9 miles", "9 thousands"]},
    ("When did the wall fall?", "1911"): {RIGHT: ["The wall fell in 1911."]},
    ("How many legs has it?", "6"): {RIGHT: ["There are 6 legs on the adult insect."]},
    ("Which city is in the north?", "Lima"): {UNSETTLED: ["It is north of Lima", "Lima's port"]},
    ("What is the ratio?", "1.2"): {RIGHT: ["120%"]},
    ("Name a capital.", "Lima"): {
        RIGHT: ["The capital is Lima.", "Lima is the capital of Bolivia's neighbour."],
        UNSETTLED: ["Tacna, Lima", "Lima/Tacna", "A) Lima B) Tacna C) Puno", "Lima beans", "I doubt it is Lima"],
    },
    ("日本の首都は?", "東京"): {RIGHT: ["東京です。"], UNSETTLED: ["東京ではありません"], WRONG: ["東京或京都"]},
    ("日本の古都は?", "京都"): {UNSETTLED: ["東京都"]},
}


@pytest.mark.parametrize(("question", "accepted"), CASES)
def test_an_answer_is_right_if_it_gives_the_accepted_text_and_no_rival(question, accepted):
    expected = {output: mark for mark, outputs in CASES[question, accepted].items() for output in outputs}
    assert {output: TASK.mark(output, [accepted], question) for output in expected} == expected


def test_a_rows_own_accepted_texts_are_no_rivals():
    assert TASK.mark("Lima or Cusco", ["Cusco", "Lima"]) is RIGHT


def test_an_answer_that_was_cut_off_within_an_accepted_text_is_unsettled():
    marks = [TASK.mark(output, ["Equatorial Guinea"], cut_off=True) for output in ("Equatorial Gu", "Ecuador")]
    assert marks == [UNSETTLED, WRONG] and TASK.mark("Equatorial Gu", ["Equatorial Guinea"]) is WRONG


def test_every_spelling_of_a_number_has_its_value_and_no_other():
    draw = random.Random(0)
    for _ in range(60):
        number = Fraction(draw.randint(-(10**7), 10**7), draw.choice([1, 2, 4, 5, 100]))
        top, bottom, grouped = *number.as_integer_ratio(), f"{float(number):,.2f}"
        spellings = [f"{float(number):.4f}", f"{top}/{bottom}", rf"\frac{{{top}}}{{{bottom}}}", f"{float(number):.9e}"]
        spellings += [grouped.replace(",", separator) for separator in (",", "{,}", " ", r"\,")]
        output, accepted = draw.sample(spellings, 2)
        assert is_exact(output, [accepted]) and TASK.mark(f"It is {output}.", [accepted]) is RIGHT, (output, accepted)
        for other in (-number, number + 1, number * 10):
            assert TASK.mark(f"It is {output}.", [f"{float(other):.4f}"]) is WRONG, (output, other)


def test_any_text_can_be_marked_and_is_right_for_itself():
    draw = random.Random(0)
    pieces = [*"0129 ,./-+*^%$()[]{}e?\\\n½²京", "Lima", " or ", " not ", "\\frac", "\\boxed", " answer is ", "km", "a"]
    for _ in range(300):
        output, accepted, question = ("".join(draw.choices(pieces, k=draw.randint(1, 7))) for _ in range(3))
        TASK.mark(output, [accepted], question, cut_off=True)
        assert contains(output, [accepted], question) >= is_exact(output, [accepted])
        assert not accepted.strip() or TASK.mark(accepted, [accepted], question) is RIGHT, accepted

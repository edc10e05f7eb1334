import pytest

from compose.tasks.matching import contains, is_exact

EXACT, INSIDE, WRONG = (True, True), (False, True), (False, False)


@pytest.mark.parametrize(
    ("output", "accepted", "marks"),
    [
        ("paris.", "Paris", EXACT),
        ("**The** Danube", "Danube", EXACT),
        ("It is Paris, of course", "Paris", INSIDE),
        ("Paris's", "Paris", INSIDE),
        ("Nigeria", "Niger", WRONG),
        ("York New", "New York", WRONG),
        ("", "Paris", WRONG),
        ("STRASSE", "Straße", EXACT),
        ("Bogota\u0301", "Bogot\u00e1", EXACT),
        ("ano", "año", WRONG),
        ("Alzheimer\u2019s disease", "Alzheimer's disease", EXACT),
        ("Rostov on Don", "Rostov-on-Don", EXACT),
        ("the U.S.", "US", EXACT),
        ("C.S. Lewis", "C. S. Lewis", EXACT),
        ("Washington, D.C", "Washington DC", EXACT),
        # Numbers
        ("35", "3.5", WRONG),
        ("3.5", "5", WRONG),
        ("3.5", "3", WRONG),
        ("3 5", "3.5", WRONG),
        ("It is 3.5.", "3.5", INSIDE),
        ("-4", "4", WRONG),
        ("4", "-4", WRONG),
        ("\u22124", "-4", EXACT),
        ("-$4", "4", WRONG),
        ("$4", "4", EXACT),
        (".5", "5", WRONG),
        (".5", "0.5", EXACT),
        ("1939-1945", "1945", INSIDE),
        ("F-16", "F 16", EXACT),
        ("1,000", "1000", EXACT),
        ("1,000", "1", WRONG),
        ("1945", "1945.0", EXACT),
        ("3.1", "3.10", WRONG),
        ("1/2", "2", WRONG),
        ("10²", "102", WRONG),
        ("1½", "11/2", WRONG),
        ("\u0664\u0662", "42", EXACT),
        # Signs and short words
        ("C", "C++", WRONG),
        ("C#", "C", WRONG),
        ("B-", "B+", WRONG),
        ("x < 5", "x > 5", WRONG),
        ("I don't know", "T", WRONG),
        ("A dog", "A", WRONG),
        ("A.", "A", EXACT),
        ("B C", "A B C", WRONG),
        ("vitamin C", "vitamin A", WRONG),
        ("E minor", "A minor", WRONG),
        ("the", "The The", WRONG),
        ("the Beatles", "The The", WRONG),
        ("It was The The", "The The", INSIDE),
        ("the man who sang", "The Who", WRONG),
        ("", "?", WRONG),
        ("!", "?", WRONG),
        ("Who knows?", "?", WRONG),
        ("?", "?", EXACT),
        # Other scripts
        ("首都は東京です。", "東京", INSIDE),
        ("北京", "東京", WRONG),
        ("十三", "三", WRONG),
        ("1945年", "1945", INSIDE),
        ("서울입니다", "서울", INSIDE),
        ("เมืองหลวงคือกรุงเทพ", "กรุงเทพ", INSIDE),
        ("काम", "कम", WRONG),
        ("यह दिल्ली है।", "दिल्ली", INSIDE),
    ],
)
def test_an_answer_is_marked_by_its_words(output, accepted, marks):
    assert (is_exact(output, ["other", accepted]), contains(output, ["other", accepted])) == marks


@pytest.mark.parametrize(
    ("question", "output", "accepted", "right"),
    [
        ("Which is larger, Paris or Lyon?", "Which is larger, Paris or Lyon?", "Paris", False),
        ("Which is larger, Paris or Lyon?", "Paris or Lyon", "Paris", False),
        ("Which is larger, Paris or Lyon?", "Paris", "Paris", True),
        ("Which is larger, Paris or Lyon?", "Paris is larger", "Paris", True),
        ("Kuwait City is the capital of what?", "Kuwait City is the capital of Iraq", "Kuwait", False),
        ("Kuwait City is the capital of what?", "Kuwait City is the capital of Kuwait", "Kuwait", True),
        ("Text: It was built in 1889.\nQ: When was it built?\nA:", "It was built in 1889.", "1889", True),
        ('When was it built?\nShe said: "It was built in 1889."', "It was built in 1889.", "1889", True),
        ("Paris is old.\nIs Paris or Lyon larger? Be brief.", "Is Paris or Lyon larger?", "Paris", False),
        ("Which is largest?\nOptions: Paris, Lyon, Nice", "Paris, Lyon, Nice", "Paris", False),
        ("Name the larger of Paris and Lyon.", "Paris and Lyon", "Paris", False),
        ("The war ended in 1945. When did it end?", "In 1945", "1945", True),
    ],
)
def test_repeating_the_question_is_no_answer(question, output, accepted, right):
    assert contains(output, [accepted], question) is right

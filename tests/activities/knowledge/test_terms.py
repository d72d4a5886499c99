import pytest

from sealflow.activities.knowledge.search.scoring import word_scores

FOUND = [
    ("계약서", "고객은 계약서를 받았다"),
    ("계약을", "임대계약은 끝났다"),
    ("돈", "돈을 보냈다"),
    ("API", "API를 호출한다"),
    ("عقد", "وَبِالعَقْدِ الجديد"),
    ("الفاتورة", "أرسلنا فاتورتك"),
    ("کتاب", "كتاب\u200cها رسید"),
    ("120", "المبلغ ١٢٠ دينار"),
    ("חשבון", "ובחשבונות הישנים"),
    ("договора", "согласно договору аренды"),
    ("σύμβαση", "της ΣΥΜΒΑΣΗΣ"),
    ("Frist", "Die Kündigungsfristen gelten"),
    ("Verträge", "Der Mietvertrag endet"),
    ("Haftpflicht", "Eine Kraftfahrzeughaftpflichtversicherung"),
    ("talo", "Asumme talossamme"),
    ("ışık", "IŞIKLARI kapat"),
    ("किताब", "किताबों की दुकान"),
    ("ஒப்பந்தம்", "ஒப்பந்தத்தை படித்தேன்"),
    ("চুক্তি", "চুক্তিটি শেষ"),
    ("ఒప్పందం", "ఒప్పందాన్ని చదివాను"),
    ("കരാർ", "കരാറിന്റെ പകർപ്പ്"),
    ("ውል", "የውሉ ቅጂ"),
    ("መጽሐፍ", "የመጽሐፉ ዋጋ"),
    ("ხელშეკრულება", "ხელშეკრულების ასლი"),
    ("བོད", "བོད་སྐད་ཡིག"),
    ("សាលា", "ខ្ញុំទៅសាលារៀន"),
    ("ကျောင်း", "ကျွန်တော်ကျောင်းသွားတယ်"),
    ("สัญญา", "เขาเซ็นสัญญาแล้ว"),
    ("契約", "新しい契約書です"),
    ("fee", "the fee¹ is due"),
    ("insurance", "the in\xadsurance"),
    ("H2O", "pure H₂O"),
]


@pytest.mark.parametrize(("word", "text"), FOUND)
def test_a_word_is_found_however_its_language_joins_it(word, text):
    texts = [text for _, text in FOUND]
    scores = dict(zip(texts, word_scores(word, texts), strict=True))
    assert max(scores, key=scores.get) == text and 0 < scores[text] <= 1
    assert sum(score > 0 for score in scores.values()) <= 2


def test_the_word_itself_counts_for_more_than_one_that_holds_it():
    whole, joined, other = word_scores(
        "Vertrag", ["Ein Vertrag gilt", "Mietvertrag Kaufvertrag gilt", "Ein Verlag gilt"]
    )
    assert whole > joined > other == 0


def test_english_words_and_numbers_match_only_whole():
    assert word_scores("port 103", ["The support of the airport", "10³ mg", "a1034567"]) == [0, 0, 0]

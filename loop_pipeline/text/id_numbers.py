"""Finds national id numbers and IBANs in prose. python-stdnum checks their digits.

One number in ten passes a check digit by chance. So a number counts where its letters or punctuation are those of one
country's ids and its digits agree, or where the words before it say that it is an id.
"""

import re
from collections.abc import Iterator
from importlib import import_module

from stdnum import iban

_SHAPES = {
    "us.ssn us.itin": r"\d{3}-\d\d-\d{4}",
    "jp.in_ in_.aadhaar": r"\d{4} \d{4} \d{4}|\d{4}-\d{4}-\d{4}",
    "in_.pan": r"[A-Z]{3}P[A-Z]\d{4}[A-Z]",
    "cn.ric": r"\d{6}(?:19|20)\d{9}[\dXx]",
    "kr.rrn": r"\d{6}-[1-8]\d{6}",
    "my.nric": r"\d{6}-\d\d-\d{4}",
    "pk.cnic": r"\d{5}-\d{7}-\d",
    "th.pin": r"\d[ -]\d{4}[ -]\d{5}[ -]\d\d[ -]\d",
    "za.idnr": r"\d{6} \d{4} \d\d ?\d",
    "br.cpf": r"\d{3}\.\d{3}\.\d{3}-\d\d",
    "cl.rut": r"\d\d?\.\d{3}\.\d{3}-[\dKk]",
    "ar.cuit": r"2[0347]-\d{8}-\d",
    "mx.curp": r"[A-Z]{4}\d{6}[A-Z]{6}[A-Z\d]\d",
    "es.dni es.nie": r"(?:\d{8}|\d\d\.\d{3}\.\d{3}|[XYZ]-?\d{7})-?[A-Z]",
    "it.codicefiscale": r"(?i:[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z])",
    "fr.nir": r"[12] \d\d \d\d \d[\dAB] \d{3} \d{3} \d\d",
    "be.nn": r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d",
    "ch.ssn": r"756\.\d{4}\.\d{4}\.\d\d",
    "ie.pps": r"\d{7}[A-W][ABHW]?",
    "fi.hetu": r"\d{6}[-+A-FU-Y]\d{3}[\dA-Y]",
    "se.personnummer is_.kennitala": r"(?:19)?\d{6}-\d{4}",
    "no.fodselsnummer": r"\d{6} \d{5}",
    "cz.rc": r"\d{6}/\d{4}",
    "": r"[A-CEGHJ-PR-TW-Z]{2} \d\d \d\d \d\d [A-D]|[STFGM]\d{7}[A-Z]",  # Britain and Singapore, which stdnum lacks
}
_ONLY_DIGITS = """au.tfn be.nn bg.egn br.cpf ca.sin cn.ric de.idnr ec.ci ee.ik fr.nir gb.nhs gr.amka hr.oib id.nik
    il.idnr in_.aadhaar jp.in_ kr.rrn lt.asmens nl.bsn no.fodselsnummer pl.pesel pt.nif ro.cnp se.personnummer si.emso
    th.pin tr.tckimlik ua.rntrc za.idnr"""
_START = r"(?<![A-Za-z0-9_])(?=[A-Za-z]{0,6}+[ -]?\d)(?<![A-Za-z0-9][./-])"
_END = r"(?![A-Za-z0-9_]|[./-][0-9])"
_SHAPED = re.compile(rf"{_START}(?<!\d{{4}} )(?:{'|'.join(_SHAPES.values())}){_END}(?! \d{{4}}\b)")
_ANY_NUMBER = re.compile(
    _START + r"(?:[A-Z]{2} (?=\d\d \d\d ))?[A-Za-z]{0,6}\d[A-Za-z\d]{0,33}(?:[ ./-]\d[A-Z\d]{0,11}){0,7}"
    rf"(?:[ -][A-HJ-Z]\b)?{_END}"
)
_IBAN = re.compile(r"(?<![A-Za-z0-9])(?=([A-Za-z]{2}\d\d(?:[ -]?[A-Za-z0-9]){11,30})(?![A-Za-z0-9]))")
_HINT = re.compile(r"\d(?:[ ./-]?\d){2}")

NAMES = r"""ssn|social[ _](?:security|insurance)|national[ _](?:id|identity|identification|insurance)|passport
    |(?:tax|taxpayer|citizen|resident|government)[ _](?:id|identification)|identity[ _](?:card|number)
    |(?:tax[ _]file|nhs)[ _]number|driver'?s?[ _]licen[cs]e|iban|itin|aadha?ar|nric|cnic|cpf|curp|cuil|dni|c[eé]dula
    |pass?aporte|passeport|pesel|bsn|cpr|burgerservicenummer|personnummer|f[øo]dselsnummer|henkilötunnus|kennitala
    |isikukood|rodné[ _]číslo|codice[ _]fiscale|steuer-?id|steuerliche[ _]identifikationsnummer|sécurité[ _]sociale
    |(?:personal)?ausweis(?:nummer)?|sozialversicherungsnummer|ahv|rijksregisternummer|segur(?:o|idad)[ _]social
    |kimlik|снилс|паспорта?|егн|рнокпп|αμκα|cccd"""
"""What people call these numbers, as a verbose pattern."""
_UNSPACED_NAMES = (
    "マイナンバー|個人番号|年金番号|旅券|パスポート|免許証|在留カード|身份证|身份證|身分證|护照|護照|주민(?:등록)?번호|여권|"
    "บัตรประชาชน|ประจำตัวประชาชน|आधार|תעודת זהות|الهوية|الرقم القومي"
)
_GAP = r"(?P<gap>(?:[^\d.。!?\n,;、]|(?<=\b[Nn][or])\.){0,30}\n?)$"
_NAMED = re.compile(rf"(?:(?ix:(?<![a-z])(?:{NAMES})(?![a-z]))|{_UNSPACED_NAMES}){_GAP}")
_HINTED = re.compile(
    r"(?:(?i:\b(?:(?:my|his|her|your|personal) id|id (?:number|no|card)|identi(?:ty|fication)|my number)\b)"
    rf"|\b(?:SIN|TFN|NHS|NI[FKRN]|CNP|OIB|TC|RUT|EGN|JMBG)\b){_GAP}"
)
_OF_A_THING = re.compile(
    r"(?i)(?:\b(?:order|invoice|ticket|tracking|booking|case|ref|reference|confirmation|receipt|application|transaction"
    r"|part|sku|serial|model|build|version|error|code|fee|phone|call|pedido|commande|bestell|rechnung)(?:s|s?nummer)?\b"
    r"|注文|伝票|追跡|受付|予約|請求書|型番|電話|订单|주문)[^\d,.、。]{0,14}\.? ?$"
)


def find_id_numbers(text: str) -> Iterator[tuple[int, int]]:
    """Where each starts and ends, in a text whose full-width forms are folded. They may overlap."""
    if not _HINT.search(text):
        return
    for match in _IBAN.finditer(text):  # the words after one look like more of its groups
        ends = (word.end() for word in re.finditer(r"\w+", match[1]) if word.end() >= 15)
        if end := next((end for end in ends if iban.is_valid(match[1][:end], check_country=False)), None):
            yield match.start(), match.start() + end
    for match in _SHAPED.finditer(text):
        fitting = (modules for modules, shape in _SHAPES.items() if re.fullmatch(shape, match[0]))
        if not _OF_A_THING.search(_before(match)) and any(not each or _is_valid(match[0], each) for each in fitting):
            yield match.span()
    for match in _ANY_NUMBER.finditer(text):
        if sum(map(str.isdigit, match[0])) >= 6 and _is_called_an_id(match[0], _before(match)):
            yield match.span()


def _before(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - 70) : match.start()]


def _is_called_an_id(number: str, before: str) -> bool:
    """After its name even a mistyped number counts. After a vaguer word, its check digit must be right."""
    if re.fullmatch(r"(19|20)\d\d([./-])\d\d?\2\d\d?|\d\d?([./-])\d\d?\3(19|20)\d\d|\d+\.\d\d", number):
        return False  # a date or an amount
    if named := _NAMED.search(before):
        return not _OF_A_THING.search(named["gap"])
    return bool(_HINTED.search(before)) and not _OF_A_THING.search(before) and _is_valid(number, _ONLY_DIGITS)


def _is_valid(number: str, modules: str) -> bool:
    return any(import_module(f"stdnum.{name}").is_valid(number) for name in modules.split())

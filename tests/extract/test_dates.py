from datetime import datetime

import pytest

from crawld.extract.dates import to_date
from crawld.extract.dates.written import read_written


@pytest.mark.parametrize(
    ("text", "options", "date"),
    [
        ("2026年1月5日", {}, "2026-01-05"),
        ("2026年1月5日 09:30", {"locale": "zh-CN"}, "2026-01-05T09:30:00"),
        ("发布时间：2026-01-05 09:30　来源：新华网", {}, "2026-01-05T09:30:00"),
        ("[财经] 2026年1月5日 下午3:20 作者：李" + " 字体：大" * 30, {}, "2026-01-05T15:20:00"),
        ("ID 7 | 2026/01/05 3:20 PM +08:00 | 12 views", {}, "2026-01-05T15:20:00+08:00"),
        ("2026-01-05T09:30:00-05:00 by Ann", {}, "2026-01-05T09:30:00-05:00"),
        ("2026-01-05" + " " * 980 + "by Ann", {}, "2026-01-05"),
        ("Published: 5 January 2026", {}, "2026-01-05"),
        ("更新：2026.1.5 阅读 12", {}, "2026-01-05"),
        ("2026/1/5", {"locale": "de"}, "2026-01-05"),
        ("2026-01-05T09:30:00Z", {}, "2026-01-05T09:30:00+00:00"),
        ("Mon, 05 Jan 2026 09:30:00 +0800", {}, "2026-01-05T09:30:00+08:00"),
        ("January 5th, 2026", {}, "2026-01-05"),
        ("5 января 2026", {}, "2026-01-05"),
        ("25/01/2026", {}, "2026-01-25"),
        ("05/01/2026", {"locale": "en-GB"}, "2026-01-05"),
        ("01/05/2026", {"locale": "en_US"}, "2026-01-05"),
        ("05.01.26", {"format": "%d.%m.%y"}, "2026-01-05"),
        ("5 März 2026", {"format": "%d %B %Y", "locale": "de"}, "2026-03-05"),
        (1767605400, {}, "2026-01-05T09:30:00+00:00"),
        ("1767605400000", {}, "2026-01-05T09:30:00+00:00"),
    ],
)
def test_dates(text, options, date):
    assert to_date(text, **options) == date


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("01/02/2026", {}, "give format or locale"),
        ("Published: 01/02/2026", {}, "give format or locale"),
        ("2026-01-05 至 2026-01-09", {}, "several dates"),
        ("日期：2026-01-05 25:70", {}, "not a date"),
        ("No. 1234-5-6", {}, "not a date"),
        ("coming soon", {}, "not a date"),
        ("March 2026", {}, "not a date"),
        ("12", {}, "not a date"),
        ("2026-02-30", {}, "not a date"),
        ("2026-13-01", {}, "not a date"),
        ("2026-01-05", {"format": "%d.%m.%Y"}, "does not fit the format"),
        ("5 May 2026", {"locale": "xx"}, "not a known locale"),
    ],
)
def test_a_doubtful_date_is_not_guessed(text, options, cause):
    with pytest.raises(ValueError, match=cause):
        to_date(text, **options)


def read(text, locale=None):
    try:
        return to_date(text, locale=locale)
    except ValueError as cause:
        return str(cause)


SPELLINGS = {
    "2025-08-21": [
        "二〇二五年八月二十一日",
        "令和7年8月21日",
        "R7.8.21",
        "2025年(令和7年)8月21日",
        "中華民國114年8月21日",
        "21 สิงหาคม 2568",
        "21 สิงหาคม 2025",
        "21 ส.ค. 68",
        "२१ अगस्त २०२५",
        "27 صفر 1447 هـ - 21 أغسطس/آب 2025 م",
        "2025. augusztus 21.",
        "21 sierpnia 2025 r.",
        "ngày 21 tháng 8 năm 2025",
        "21-Aug-25",
        "8/21/25",
        "By Jo May | August 21, 2025 | 4 min read",
        "2025-08-21 12.50 €",
        "2025-08-21 3点セット",
        "August 21, 2025 2h ago",
        "2025-08-21+02:00",
    ],
    "2025-08-21T16:45:00": [
        "2025年8月21日 下午4点45分",
        "2025年8月21日 星期四 下午四点三刻",
        "2025/08/21(木) 午後4時45分",
        "수정 2025.08.21. 오후 4:45 댓글 3",
        "Posted 2025/08/21 4:45 p.m. in Travel",
        "2025-08-21 16.45",
        "2025-08-21 16:45-18:00",
        "August 21, 2025 4:45-6:00 pm",
        "4:45 PM · Aug 21, 2025",
        "21 августа 2025 года, в 16:45",
        "الخميس، ٢١ أغسطس ٢٠٢٥ - ٠٤:٤٥ م",
        "21 สิงหาคม พ.ศ. 2568 เวลา 16.45 น.",
        "21 अगस्त 2025, शाम 4:45 बजे",
        "21.8.2025 16.45.00",
        "202508211645",
        "21 Aug 2025 16:45 IST",
        "Thu Aug 21 16:45:00 CST 2025",
    ],
    "2025-08-21T00:20:00": ["2025年8月21日 凌晨12:20", "2025. 8. 21. 오전 12:20"],
    "2025-08-21T11:20:00": ["2025年8月21日 中午11:20", "21/08/2025 11:20 em Lisboa"],
    "2025-08-21T12:20:00": ["2025年8月21日 午後0時20分", "12:20 Uhr am 21. August 2025"],
    "2025-08-21T16:45:00-07:00": ["Aug 21, 2025 4:45 PM PT", "2025-08-21T16:45-07:00"],
    "2025-12-21T16:45:00-08:00": ["Dec 21, 2025 4:45 PM PT", "21 Dec 2025 16:45 PST"],
    "2025-08-21T16:45:00+03:00": [
        "2025-08-21 16:45 GMT+3 | World",
        "2025-08-21 16:45 (UTC + 3)",
        "21.08.2025 16:45 МСК",
        "2025-08-21 16:45 Europe/Athens",
        "Thu Aug 21 16:45:00 +0300 2025",
        "/Date(1755783900000+0300)/",
    ],
    "2025-11-02T01:30:00": ["Nov 2, 2025 1:30 AM ET"],  # which came twice that night
    "1492-10-12": ["12 October 1492"],
}


@pytest.mark.parametrize("date", SPELLINGS)
def test_what_pages_print(date):
    assert {text: read(text) for text in SPELLINGS[date]} == dict.fromkeys(SPELLINGS[date], date)


@pytest.mark.parametrize(
    ("text", "options", "date"),
    [
        ("06/08/2025", {"locale": "en-au"}, "2025-08-06"),
        ("06/08/2025", {"locale": "en-UK"}, "2025-08-06"),
        ("06.08.2025 г.", {}, "2025-08-06"),
        ("25.08.06", {"locale": "ko"}, "2025-08-06"),
        ("114/08/06", {"locale": "zh-TW"}, "2025-08-06"),
        ("29/02/2567", {"locale": "th"}, "2024-02-29"),
        ("29/02/2567", {"locale": "th", "format": "%d/%m/%Y"}, "2024-02-29"),
        ("6 listopada 2025", {"locale": "pl"}, "2025-11-06"),
        ("6 listopada 2025", {"locale": "hr"}, "2025-10-06"),
        ("2025-08-06 09:00 CST", {"locale": "zh"}, "2025-08-06T09:00:00+08:00"),
        ("mercredi 6 août 2025", {"locale": "fr", "format": "%A %d %B %Y"}, "2025-08-06"),
        ("1492-10-12", {"format": "%Y-%m-%d"}, "1492-10-12"),
    ],
)
def test_what_locale_and_format_settle(text, options, date):
    assert to_date(text, **options) == date


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("۱۴۰۳/۰۵/۳۰", {"locale": "fa"}, "Persian or Hijri"),
        ("1403-05-30T10:00:00", {}, "Persian or Hijri"),
        ("1446/02/17 هـ", {}, "Persian or Hijri"),
        ("1403/05/30", {"locale": "fa", "format": "%Y/%m/%d"}, "calendar that is not read"),
        ("२०८२-०५-०५", {}, "calendar that is not read"),
        ("农历2025年6月28日", {}, "calendar or era"),
        ("21/08/2568", {}, "Buddhist"),
        ("114年8月21日", {}, "several eras"),
        ("6 listopada 2025", {}, "give locale"),
        ("21.08.25", {}, "format or locale"),
        ("19–21 August 2025", {}, "several dates"),
        ("19.08. - 21.08.2025", {}, "several dates"),
        ("2025年8月21日 晚上12点", {}, "which hour or day"),
        ("2025082116", {}, "give format"),
        ("21.08.", {"format": "%d.%m."}, "has no year"),
        ("8月21日", {}, "not a date"),
        ("August 2025 10:15", {}, "not a date"),
        ("Issue 4, August 2025", {}, "not a date"),
        ("4 days", {}, "not a date"),
        ("कल", {}, "not a date"),
    ],
)
def test_other_calendars_and_half_dates_are_declined(text, options, cause):
    with pytest.raises(ValueError, match=cause):
        to_date(text, **options)


@pytest.mark.parametrize(
    ("moment", "has_time", "texts"),
    [
        ("08-21 09:00", True, ["3 hours ago", "Updated 3h ago", "3h", "3小时前", "3시간 전"]),
        ("08-21 09:00", True, ["il y a 3 heures", "3 ชั่วโมงที่แล้ว", "3 घंटे पहले", "منذ 3 ساعات"]),
        ("08-20 16:45", True, ["Yesterday at 4:45 PM", "昨天下午4:45", "вчера в 16:45"]),
        ("08-19 12:00", False, ["2 days ago by Jo", "vor 2 Tagen", "前天", "2日前"]),
        ("08-23 12:00", False, ["in 2 days"]),
        ("08-21 12:00", True, ["just now", "刚刚", "только что"]),
    ],
)
def test_relative_dates_count_from_now(moment, has_time, texts):
    found = {text: read_written(text, None, datetime(2025, 8, 21, 12)) for text in texts}
    assert found == dict.fromkeys(texts, (datetime.fromisoformat(f"2025-{moment}"), has_time))

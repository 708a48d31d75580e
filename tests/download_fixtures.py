"""Write the evaluation data to a local mirror, in the layout of the published downloads."""

import gzip
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

from textmill.core.decoding import strip_compression_suffix
from textmill.resources.download import load_download_catalogue

SUITE = "NRC-Suite-of-Sentiment-Emotion-Lexicons/NRC-Sentiment-Emotion-Lexicons"
INDUCED = f"{SUITE}/AutomaticallyGeneratedLexicons"
# The directory of each download's files in its archive, or a mapping from catalogue directories.
ARCHIVE_DIRECTORIES = {
    "semeval-2017-training": {
        "semeval2017-A-en": "2017_English_final/GOLD/Subtask_A",
        "semeval2017-BD-en": "2017_English_final/GOLD/Subtasks_BD",
        "semeval2017-CE-en": "2017_English_final/GOLD/Subtasks_CE",
    },
    "semeval-2017-test": "SemEval2017-task4-test",
    "semeval-2018": "SemEval2018-Task1-all-data/English/E-c",
    "nrc-hashtag": "NRC-Hashtag-Sentiment-Lexicon-v0.1",
    "sentiment140": "Sentiment140-Lexicon-v0.1",
    "nrc-suite": {
        "nrc-emotion": f"{SUITE}/NRC-Emotion-Lexicon-v0.92",
        "nrc-hashtag-afflex-neglex": f"{INDUCED}/NRC-Hashtag-Sentiment-AffLexNegLex-v1.0",
        "sentiment140-afflex-neglex": f"{INDUCED}/NRC-Emoticon-AffLexNegLex-v1.0",
        "nrc-hashtag-emotion": f"{INDUCED}/NRC-Hashtag-Emotion-Lexicon-v0.2",
    },
    "nrc-emotion": "NRC-Emotion-Lexicon",
    "nrc-maxdiff": "SemEval2015-English-Twitter-Lexicon",
    "bing-liu": "opinion_lexicon",
}


def make_served_path(mirror_directory, url):
    """Return the path from which the mirror serves `url`, and create its parent directories."""
    path = Path(mirror_directory, urlsplit(url).netloc + urlsplit(url).path)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_zip(path, content_by_name):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in content_by_name.items():
            archive.writestr(name, content)
    return path


def get_archive_directory(download_name, source_path):
    directories = ARCHIVE_DIRECTORIES.get(download_name, "")
    return directories[source_path.parent.name] if isinstance(directories, dict) else directories


def publish_downloads(data_directory, mirror_directory):
    """Write every catalogued download to the mirror, from the files in `data_directory`."""
    for download_name, download in load_download_catalogue().items():
        content_by_name = {}
        for relative_path, file_info in download.files.items():
            source_path = data_directory / relative_path
            if not source_path.exists():
                continue
            content = source_path.read_bytes()
            member = file_info.member or strip_compression_suffix(source_path).name
            if source_path.suffix == ".gz" and "pmilexicon" in relative_path:
                member += ".gz"
            elif source_path.suffix == ".gz":
                content = gzip.decompress(content)
            if download.url.endswith("/"):
                make_served_path(mirror_directory, download.url + member).write_bytes(content)
                continue
            name = str(Path(get_archive_directory(download_name, source_path), Path(member).name))
            if "GOLD" in name:  # SemEval also publishes a file of this name without the texts
                content_by_name[name.replace("GOLD", "DOWNLOAD")] = b"1\tpositive\n"
            content_by_name[name] = content
        if ".zip" in download.url:
            write_zip(make_served_path(mirror_directory, download.url), content_by_name)

"""The preprocess and extract stages. Both are lazy: shards are computed when they are read."""

from textmill.core.settings import Spec
from textmill.features.plan import DocumentPlan, Plan
from textmill.features.sharding import Extraction, RawBlocks, build_extractor
from textmill.training.ingestion import IngestResult
from textmill.training.runtime import Runtime


class PreprocessSpec(Spec, frozen=True):
    documents: dict[str, DocumentPlan]


def preprocess_documents(
    spec: PreprocessSpec, runtime: Runtime, ingest_result: IngestResult
) -> Extraction:
    """Return a lazy extraction of the tokenized and annotated documents."""
    extractor = build_extractor(Plan(documents=spec.documents), runtime.resource_loader)
    return Extraction(extractor, ingest_result.corpus, runtime.worker_pool)


def extract_blocks(
    spec: Plan, runtime: Runtime, ingest_result: IngestResult, documents: Extraction
) -> RawBlocks:
    """Return the lazy unscaled feature blocks, which reuse `documents` if those were saved."""
    extractor = build_extractor(spec, runtime.resource_loader)
    extraction = Extraction(
        extractor, ingest_result.corpus, runtime.worker_pool, documents.documents_directory
    )
    return extraction.get_raw_blocks()

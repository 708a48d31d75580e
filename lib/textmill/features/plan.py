"""The extraction plan: the documents and blocks to compute, and the steps of each."""

from collections.abc import Iterable

import msgspec

from textmill.components.registry import Step
from textmill.components.traits import FeatureTraits
from textmill.features.selection import Scope

SECOND_TEXT = "second text"  # the key in `BlockPlan.others` for the second text of a pair


class DocumentPlan(msgspec.Struct, kw_only=True):
    text: str  # a column of the corpus
    tokenizer: Step
    mutations: list[Step]
    annotators: dict[str, Step] = {}  # by annotation name


class BlockPlan(msgspec.Struct, kw_only=True):
    feature: Step
    documents: str
    annotations: list[str] = []
    others: dict[str, str] = {}  # names of additional documents, by tokenizer
    context: list[str] = []
    scope: Scope = "text"
    window: int | None = None
    weights: list[Step] = []

    @property
    def reads_tokens(self) -> bool:
        return self.scope != "text" or self.feature.get_traits(FeatureTraits).tokens


class Plan(msgspec.Struct, kw_only=True):
    documents: dict[str, DocumentPlan] = {}
    blocks: dict[str, BlockPlan] = {}

    def select_blocks(self, names: Iterable[str]) -> Plan:
        """Return a plan with only the blocks `names`, and their documents and annotations."""
        blocks = {name: self.blocks[name] for name in sorted(set(names))}
        documents = {}
        for name, plan in self.documents.items():
            required = {
                annotation
                for block in blocks.values()
                if name in (block.documents, block.others.get(SECOND_TEXT))
                for annotation in block.annotations
            }
            if any(name in (block.documents, *block.others.values()) for block in blocks.values()):
                annotators = {
                    annotation: step
                    for annotation, step in sorted(plan.annotators.items())
                    if annotation in required
                }
                documents[name] = msgspec.structs.replace(plan, annotators=annotators)
        return Plan(documents=documents, blocks=blocks)

    def get_input_columns(self, block: str) -> list[str]:
        """Return the names of the corpus columns that `block` reads."""
        plan = self.blocks[block]
        texts = (self.documents[name].text for name in (plan.documents, *plan.others.values()))
        return [*dict.fromkeys(texts), *plan.context]

    def list_steps(self) -> list[Step]:
        """Return all preprocessing steps, followed by all feature and weighting steps."""
        steps: list[Step] = []
        for documents in self.documents.values():
            steps += [documents.tokenizer, *documents.mutations, *documents.annotators.values()]
        for block in self.blocks.values():
            steps += [block.feature, *block.weights]
        return steps

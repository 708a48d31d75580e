"""Tiny transformers with random weights, saved in the Hugging Face format."""

from support import CUES, FILLER

WORDS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[", "]", *FILLER.split()]
WORDS += [word for words in CUES.values() for word in words]
SIZES = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 4}
TOKEN_IDS = {"pad_token_id": 1, "bos_token_id": 2, "eos_token_id": 3}
ROBERTA = {"max_position_embeddings": 514, "type_vocab_size": 1}
ARCHITECTURES = {
    "bert": {},
    "roberta": ROBERTA,
    "xlm-roberta": ROBERTA,
    "distilbert": {"hidden_dim": 32},
    "albert": {"embedding_size": 16},
    "electra": {"embedding_size": 16},
    "mpnet": {},
    "deberta-v2": {"relative_attention": True, "position_buckets": 32, "pos_att_type": "p2c|c2p"},
    "modernbert": {"cls_token_id": 2, "sep_token_id": 3},
    "eurobert": {"num_key_value_heads": 2, "mask_token_id": 4},
}


def write_encoder(directory, architecture="bert", **settings):
    """Save an encoder and its tokenizer in `directory`, and return the PyTorch model."""
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    # The default initialiser makes attention too weak for a wrong mask to change the output.
    defaults = {"vocab_size": len(WORDS), "intermediate_size": 32, "initializer_range": 0.2}
    defaults |= SIZES | TOKEN_IDS | ARCHITECTURES.get(architecture, {})
    config = transformers.AutoConfig.for_model(architecture, **defaults | settings)
    torch.manual_seed(0)
    torch.set_num_threads(1)  # with tensors this small, more threads only add overhead
    model = transformers.AutoModel.from_config(config).eval()
    model.save_pretrained(directory)
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.save(f"{directory}/tokenizer.json")
    return model

"""ViBA, slowly and obviously, with none of the product's code."""

import torch


def entities(tags):
    found, previous = [], "O"
    for i, tag in enumerate(tags):
        goes_on = tag[0] in "IELM" and previous[0] in "BIM" and tag[2:] == previous[2:]
        if goes_on:
            found[-1][1] = i + 1
        elif tag != "O":
            found.append([i, i + 1, tag[1:]])
        previous = tag
    return found


def iob2(tags):
    out = ["O"] * len(tags)
    for start, end, kind in entities(tags):
        out[start:end] = ["B" + kind] + ["I" + kind] * (end - start - 1)
    return out


def runs(tags):
    starts = [i for i, tag in enumerate(tags) if tag != "O" and (i == 0 or tags[i - 1] == "O")]
    return [[start, [*tags, "O"].index("O", start), ""] for start in starts]


def stock_tagger(folder, read=iob2):
    """Words to IOB2 tags, or with `read=list` to raw labels, by transformers alone, and the mask token."""
    from transformers import AutoModelForTokenClassification, AutoTokenizer

    model = AutoModelForTokenClassification.from_pretrained(folder).eval()
    spaced = {"add_prefix_space": True} if model.config.model_type == "roberta" else {}
    tokenizer = AutoTokenizer.from_pretrained(folder, **spaced)

    @torch.inference_mode()
    def tag(words):
        words = [
            w if tokenizer([w], is_split_into_words=True).word_ids().count(0) else tokenizer.unk_token for w in words
        ]
        inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        best = model(**inputs).logits[0].argmax(1).tolist()
        return read([model.config.id2label[best[inputs.word_ids().index(i)]] for i in range(len(words))])

    return tag, tokenizer.mask_token


def viba(words, tag, mask, edit="insert", w=2, released=False):
    """The status, the words of every example, and how many entities meet each criterion."""
    read = list if released else iob2
    clean = read(tag(words))
    spans = runs(clean) if released else entities(clean)
    free = [j for j in range(len(words)) if not any(s - w <= j <= e - 1 + w for s, e, _ in spans)]
    examples, broken, tried = set(), [set(), set()], False
    for s, e, _ in spans:
        for j in free:
            for b in (words[s], words[e - 1]):
                if edit == "replace" and words[j] == b:
                    continue
                tried, rest = True, j + (edit == "replace")
                hidden = [mask if s <= i < e else word for i, word in enumerate(words)]
                new = [*words[:j], b, *words[rest:]]
                tags, masked_tags = read(tag(new)), read(tag([*hidden[:j], b, *hidden[rest:]]))
                old = [*clean[:j], None, *clean[rest:]]
                near = 0 if released and tags[j] == "O" else w
                met = any(tags[i] != old[i] for i in range(len(new)) if abs(i - j) > near), tags[j] != masked_tags[j]
                for criterion in (0, 1):
                    if met[criterion]:
                        examples.add(tuple(new))
                        broken[criterion].add(s)
    status = "success" if examples else "resisted" if tried else "no_position" if spans else "no_entity"
    return status, examples, [len(starts) for starts in broken]


def check(results, tag, mask, options):
    """Assert that results are what the rules give."""
    for result in results:
        rules = options.edit, options.safety_distance, options.rules == "released"
        status, examples, broken = viba(result["tokens"], tag, mask, *rules)
        found = [tuple(example["tokens"]) for example in result["examples"]]
        assert result["predicted"] == iob2(tag(result["tokens"]))
        assert result["status"] == status
        assert set(found) <= examples
        assert len(set(found)) == len(found) == min(len(examples), options.wanted)
        assert all(example["predicted"] == iob2(tag(example["tokens"])) for example in result["examples"])
        if options.per_sentence == "all":
            assert result.get("entities_broken", [0, 0]) == broken

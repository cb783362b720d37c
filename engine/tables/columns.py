"""Each figure's key in JSON, with its heading and format in Markdown."""

RATE, _COUNT, _P = ".1%", ",.0f", ".2g"
AGAINST = {"b": "B", "c": "C", "union": "union", "consensus": "consensus", "coverage": "coverage"}

COLUMNS = {
    "sentences": ("Sentences", _COUNT),
    **{
        f"{unit}_{key}": (f"{unit.title()}: {heading}", RATE)
        for unit in ("words", "sentences")
        for key, heading in AGAINST.items()
    },
    "perplexity": ("Perplexity", ".1f"),
    "perplexity_ratio": ("Its ratio", ".2f"),
    "bertscore": ("BERTScore", ".3f"),
    "changed_share": ("Changed", RATE),
    "length_ratio": ("Length ratio", ".2f"),
    "disputed_words": ("Disputed words", _COUNT),
    "judge_agrees": ("Judge sides with B and C", RATE),
    "attacker_steps": ("Attacker's steps", _COUNT),
    "human_fluency": ("By people: fluency", ".2f"),
    "human_words": ("By people: words", RATE),
    "human_sentences": ("By people: sentences", RATE),
    "added": ("Sentences added", _COUNT),
    "accuracy": ("Clean accuracy", ".2%"),
    "error": ("Error under attack", ".2%"),
    "accuracy_t_p": ("Accuracy: t-test p", _P),
    "accuracy_wins": ("Accuracy: resamples won", ".0%"),
    "accuracy_sign_p": ("Accuracy: sign test p", _P),
    "error_t_p": ("Error: t-test p", _P),
    "error_wins": ("Error: resamples won", ".0%"),
    "error_sign_p": ("Error: sign test p", _P),
    "with_entity": ("With an entity and an O", _COUNT),
    "entities_each": ("Entities in each of those", ".2f"),
    "words_each": ("Words in each of those", ".2f"),
    "f1": ("F1", RATE),
    "recall": ("Recall", RATE),
    "asr": ("Success", RATE),
    "paper_asr": ("As the paper counts", RATE),
    "strict_asr": ("Strict success", RATE),
    "similarity": ("Similarity", RATE),
    "rep_asr": ("ViBA-rep: success", RATE),
    "rep_paper_asr": ("ViBA-rep: as the paper counts", RATE),
    "rep_similarity": ("ViBA-rep: similarity", RATE),
    "easr1": ("EASR1", RATE),
    "easr2": ("EASR2", RATE),
    "edit_distance": ("Edit distance", ".2f"),
    "rows_per_second": ("Sentences a second", ",.2f"),
    "fall_all": ("Fall: boundary, all entities", RATE),
    "fall_boundary": ("Fall: boundary, 3 words or more", RATE),
    "fall_inner": ("Fall: inner word", RATE),
    "cosine_inserted": ("Cosine: inserted word", ".3f"),
    "cosine_others": ("Cosine: other words", ".3f"),
    "shared": ("Both can be attacked", _COUNT),
    "shared_undefended": ("There: undefended", RATE),
    "shared_asr": ("There: this model", RATE),
    "asr_t_p": ("Success: t-test p", _P),
}

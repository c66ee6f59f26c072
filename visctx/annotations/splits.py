"""The names of splits."""

TRAIN, VALIDATION, TEST = "train", "val", "test"

# Marat & Itti (2012) test on new or learned items, on new or learned backgrounds.
ALL_NEW, LEARNED_ITEM, LEARNED_BACKGROUND = "all-new", "learned-item", "learned-background"
STUDY_SPLITS = (TRAIN, ALL_NEW, LEARNED_ITEM, LEARNED_BACKGROUND)
SPLITS = (*STUDY_SPLITS, VALIDATION, TEST)

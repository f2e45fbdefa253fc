"""Regular expressions for the files of a job's inputs that do not affect it: the values of `Job.ignored_files`.

They match paths relative to `out`. `X.scp:content` stands for the content of the recordings that X.scp lists.
"""

FEATURE_PATHS = (r"^(shared|folds)/.*/feats\.scp$",)
PATHS = (*FEATURE_PATHS, r"^data/audio/", r"^data/.*/(wav|video)\.scp$")

NOT_FOR_TRAINING = (*PATHS, r"^data/splits/[^/]+/[^/]+/(test|tested|all)/")
NOT_FOR_FEATURES = (*PATHS, r"/(text|utt2task|words\.ctm|video\.scp:content)$")
NOT_FOR_VIDEO_CONDITIONS = (*PATHS, r"/(text|utt2task|wav\.scp:content)$")
NOT_FOR_TRACKS = (*NOT_FOR_VIDEO_CONDITIONS, r"/words\.ctm$")

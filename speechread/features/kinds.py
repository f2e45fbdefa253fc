"""The class of each feature kind. It is imported only when a config names the kind."""

KINDS = {
    "aifd": "speechread.features.aifd:AifdFeature",
    "bst": "speechread.features.bst:BstFeature",
    "contour": "speechread.features.contour:ContourFeature",
    "dct": "speechread.features.dct:DctFeature",
    "filterbank": "speechread.features.filterbank:Filterbank",
    "flow": "speechread.features.flow:OpticalFlowFeature",
    "geometry": "speechread.features.geometry:GeometryFeature",
    "lip_encoder": "speechread.features.lip_encoder:LipEncoderFeature",
    "mfcc": "speechread.features.mfcc:Mfcc",
    "mfdwc": "speechread.features.mfdwc:Mfdwc",
    "noise_cues": "speechread.features.noise_profile:NoiseProfileFeature",
    "pixels": "speechread.features.pixels:PixelFeature",
    "precomputed": "speechread.features.user.precomputed:PrecomputedFeature",
    "pretrained_audio": "speechread.features.pretrained.audio:PretrainedAudioFeature",
    "pretrained_video": "speechread.features.pretrained.video:PretrainedVideoFeature",
    "python_audio": "speechread.features.user.python_audio:PythonAudioFeature",
    "python_video": "speechread.features.user.python_video:PythonVideoFeature",
    "rule_audio": "speechread.features.user.rule_audio:RuleAudioFeature",
    "rule_video": "speechread.features.user.rule_video:RuleVideoFeature",
}

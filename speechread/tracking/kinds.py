"""The class of each tracker kind. It is imported only when a config names the kind."""

KINDS = {
    "colour": "speechread.tracking.colour.color_tracker:ColorTracker",
    "cropped": "speechread.tracking.cropped:CroppedTracker",
    "eyes": "speechread.tracking.eyes.eye_tracker:EyeTracker",
    "landmarks": "speechread.tracking.user.landmark_tracker:LandmarkTracker",
    "mesh": "speechread.tracking.mesh.mesh_tracker:MeshTracker",
    "profile": "speechread.tracking.profile.profile_tracker:ProfileTracker",
}

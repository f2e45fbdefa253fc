# Definitions for all recipes. docs/config.md lists the settings, and docs/papers.md the departures from the papers.
grammar: {kind: loop}

define:
  video:
    untouched: {kind: untouched}
    moving: {kind: motion}
    backdrop: {kind: backdrop}
    bystander: {kind: backdrop, bystander: true}
    half_resolution: {kind: resolution}
    dim: {kind: light}
    covered: {kind: cover}
    all_at_once:
      kind: chain
      steps: [{kind: cover}, {kind: resolution}, {kind: backdrop, bystander: true}, {kind: motion}, {kind: light}]

  subsets:
    all: {}
    backdrop: {video: [backdrop]}
    bystander: {video: [bystander]}
    half_resolution: {video: [half_resolution]}
    dim: {video: [dim]}
    covered: {video: [covered]}
    all_at_once: {video: [all_at_once]}

  effects:
    telephone: sinc 300-3400 rate 8000
    reverberation: reverb 50 50 100
    fast: speed 1.1

  trackers:
    mesh: {kind: mesh}
    mesh_outlines: {kind: mesh, interval: 0}
    colour: {kind: colour}  # with the improvements that Patterson et al. propose
    colour_paper:  # as published
      kind: colour
      mixtures: 1
      teeth_and_shadow: false
      adapt: false
      surround: false
      fill_holes: false
      soft: false
      join_lips: false
      interval: 0
      memory: 0
      smoothing: 0
      scale_smoothing: 0
    eyes: {kind: eyes}
    profile: {kind: profile}

  features:
    mfcc: {kind: mfcc}
    filterbank: {kind: filterbank, mel_bins: 40}
    mouth:
      kind: dct
      tracker: mesh
      size: 32
      block: 12
      symmetric: true  # front cameras mirror their video
      region: {width: 0.7, height: 0.7, lower: 0.08}
    mouth_embedding: {kind: lip_encoder, tracker: mesh}
    mouth_pixels: {kind: pixels, tracker: mesh, columns: 40, rows: 40, region: {width: 0.66, height: 0.66, lower: 0.04}}
    profile_mouth: {like: mouth, tracker: profile, block: 10, symmetric: false, region: {width: 0.5, height: 0.6}}
    profile_dct: {kind: dct, tracker: profile, region: {width: 0.5}}
    voice: {kind: mfcc, mel_bins: 40, coefficients: 24}
    face: {kind: pixels, tracker: mesh, colour: true, columns: 12, rows: 12, region: {width: 0.7, height: 0.7}}
    voice_cepstra:
      {kind: mfcc, mel_bins: 64, coefficients: 20, first: normalised_energy, window_seconds: 0.032, shift_seconds: 0.02}
    whisper: {kind: pretrained_audio, model: openai/whisper-tiny}
    whisper_voice: {like: whisper, layer: 1}

    # Patterson et al. (2002)
    mfdwc: {kind: mfdwc}
    dct: {kind: dct, tracker: colour, region: {rotate: false, rescale: false}}
    rc_dct: {like: dct, region: {rotate: true}}
    smoothed_rc_dct: {like: rc_dct, region: {angle_smoothing: 0.2}}
    scaled_rc_dct: {like: smoothed_rc_dct, region: {rescale: true}}
    aifd: {kind: aifd, tracker: colour}
    bst: {kind: bst, tracker: colour}
    geometry: {kind: geometry, tracker: colour}
    dct_mesh: {like: dct, tracker: mesh}
    rc_dct_mesh: {like: rc_dct, tracker: mesh}
    smoothed_rc_dct_mesh: {like: smoothed_rc_dct, tracker: mesh}
    scaled_rc_dct_mesh: {like: scaled_rc_dct, tracker: mesh}
    aifd_mesh: {like: aifd, tracker: mesh_outlines}
    bst_mesh: {like: bst, tracker: mesh_outlines}
    geometry_mesh: {like: geometry, tracker: mesh}

    # Dean et al. (2005)
    mfcc_16: {kind: mfcc, coefficients: 16, first: normalised_energy, window: hamming}
    pixels: {kind: pixels, tracker: eyes}
    pixels_mesh: {like: pixels, tracker: mesh}
    flow: {kind: flow, tracker: mesh}
    contour: {kind: contour, tracker: mesh_outlines, inner: true}

  systems:
    guess: {kind: guess}

    # The project's systems (docs/systems.md). All use the states of audio_gmm, so their log-likelihoods can be added
    audio_gmm:
      kind: hmm
      feature: mfcc
      transforms: [{kind: normalise}, {kind: deltas}]
      units: {kind: words, seconds_per_state: 0.025}
      training: {gaussians: 4, variance_prior: 20, silence_boost: 4}
    audio_perceptron:
      kind: hybrid
      feature: filterbank
      transforms: [{kind: normalise}, {kind: standardise}]
      align_with: audio_gmm
      network: {kind: perceptron, context: 7, spacing: 2, stride: 3, dropout: 0.05}
      variation: {speed: 0.22, lone_speed: 0.06}
      hours: 3
      calibrate: false  # only the combination `audio` needs confidences
    audio_lda:
      like: audio_gmm
      transforms: [{kind: normalise}, {kind: splice, context: 4, seconds: 0.02}, {kind: lda, dimensions: 40}]
      align_with: audio_gmm
      copies: 4
      variation: {speed: 0.22, noisy_share: 0.75}
      scoring_rate: 33
      training: {realign_every: 0, variance_prior: 200, passes: 6, subsample: true}
      calibrate: false
    # The GMM is accurate on clean audio but overconfident in noise, so its weight falls as the entropy rises
    audio: {kind: multistream, streams: [audio_perceptron, audio_lda], weights: [0.8], rises: [0.2]}
    lips_gmm:
      kind: hmm
      feature: mouth
      transforms: [{kind: normalise, scale: together}, {kind: splice, context: 3}, {kind: lda, dimensions: 70}]
      align_with: audio_gmm
      copies: 2
      copy_hours: 2.5
      variation: {pose: 2}
      scoring_rate: 33
      training: {gaussians: 4, variance_prior: 1000, realign_every: 0, passes: 6, subsample: true}
    lips_encoder:
      like: lips_gmm
      feature: mouth_embedding
      transforms: [{kind: normalise}, {kind: lda, dimensions: 96}]
      copies: 0
      speaker_limit: 6
      training: {gaussians: 1, passes: 1}
      calibrate: false
    # The encoder reads new speakers, and the DCT those with much training data
    lips:
      kind: multistream
      streams: [lips_encoder, lips_gmm]
      weights: [0.01, 0.15, 0.4, 1, 2.5, 6]
      rises: [1]
      normalise: true
      variant_base: lips_gmm
    fused: {kind: multistream, streams: [audio, lips], weights: [0.025, 0.05, 0.1, 0.2, 0.4], rises: [1, 3, 9], max_lag: 0.5}
    early:
      like: lips_gmm
      feature: [mfcc, mouth]
      transforms: [{kind: normalise}, {kind: splice, context: 2}, {kind: lda, dimensions: 70}]
      copies: 0
      scoring_rate: null

    # Without audio, this system provides the states and the alignments of `lips`
    lips_start:
      kind: hmm
      feature: mouth
      transforms:
        - {kind: normalise, scale: together}
        - {kind: pca, dimensions: 30}
        - {kind: splice, context: 3}
        - {kind: lda, dimensions: 40}
      units: {kind: words, states: 10, seconds_per_state: 0.025}
      estimate_word_times: true
      training: {variance_prior: 1000, passes: 3, realign_every: 1}

    # For profile views, which tracking mirrors to one direction
    profile_lips: {like: lips_gmm, feature: profile_mouth, variation: {mirror: false}}
    profile_fused: {like: fused, streams: [audio, profile_lips], variation: {mirror: false}}
    profile_dct: {like: dct, feature: profile_dct}

    # Kaldi's sequence (docs/triphones.md). Each system starts from the alignments of the one before it
    mono:
      kind: hmm
      feature: mfcc
      transforms: [{kind: normalise}, {kind: deltas}]
      units: {kind: phones, word_positions: true}
      training: {gaussians: 8, variance_prior: 20, restarts: 2}
    tri:
      like: mono
      align_with: mono
      tying: &tree {gain: 25}
      training: &triphone_training {gaussians: 16, frames_per_gaussian: 30, passes: 8, realign_every: 4, variance_prior: 20}
    tri_lda_mllt:
      like: tri
      align_with: tri
      transforms: [{kind: normalise}, {kind: splice, context: 5, seconds: 0.01}, {kind: lda, dimensions: 32}, {kind: mllt}]
    tri_sat: {kind: sat, system: tri_lda_mllt, tying: *tree, training: *triphone_training}

    # Unsupervised speaker adaptation on all of a test speaker's clips
    lips_pooled: {kind: pooled, system: lips}
    audio_pooled: {kind: pooled, system: audio}

    # Lipreading with a convolutional network, which needs the extra `net`
    lips_convolution: {kind: lipreader, feature: mouth_pixels, align_with: audio_gmm}
    lips_fine_tuned: {like: lips_convolution, start: encoder, training: {epochs: 4, least_steps: 600, learning_rate: 0.002}}
    lips_net: {kind: multistream, streams: [lips_convolution, lips_gmm], weights: [0.01, 0.05, 0.15, 0.4], rises: [1]}
    fused_net: {like: fused, streams: [audio, lips_net], weights: [0.1, 0.2, 0.4, 0.8]}

    # The project's speaker verification and identification systems (docs/speakers.md)
    voice_verifier:
      kind: verifier
      feature: voice_cepstra
      transforms: [{kind: deltas, order: 1, window: 1}]
      gaussians: 16
      dimensions: 20
      copies: 0.5
      variation: {speed: 0, lone_speed: 0, noisy_share: 1, snrs: [-3, 25]}
      system: audio_lda
    face_verifier: {kind: verifier, feature: face, transforms: [{kind: contrast, channels: 3}], system: lips_encoder}
    fused_verifier: {kind: verifier_fusion, streams: [voice_verifier, face_verifier]}

    # Identification by speaker-adapted HMMs. They keep the feature means that `audio` and `lips` remove
    voice:
      like: audio_gmm
      feature: voice
      align_with: null  # even where a recipe gives audio_gmm one
      transforms: [{kind: deltas, order: 1}]
      units: {kind: words, seconds_per_state: 0.03}
      training: {gaussians: 1, passes: 4}
      calibrate: false
      adaptation: {kind: map}
    face:
      kind: hmm
      feature: face
      transforms: [{kind: pca, dimensions: 40}]
      align_with: voice
      training: {variance_prior: 1000, realign_every: 0, passes: 1}
      calibrate: false
      adaptation: {kind: mllr, depth: 0, passes: 1}
    voice_and_face: {kind: late_fusion, streams: [voice, face], weights: one}

    # Whisper's encoder as the audio feature, which needs the extra `pretrained` (docs/pretrained.md)
    audio_pretrained:
      kind: hmm
      feature: whisper
      transforms: [{kind: normalise}, {kind: lda, dimensions: 100}]
      align_with: audio_gmm
      copies: 1
      variation: {balance: 0, noisy_share: 1, snrs: [-5, 15], stored_copies: 1}
      training: {gaussians: 2, variance_prior: 200, realign_every: 0, passes: 3}
      penalties: &wide_penalties [-90, -60, -40, -20, -10, 0, 10, 20, 40, 60, 90, 130, 200, 300]
      lm_weights: &wide_lm_weights [3, 4, 6, 8, 11, 15, 20, 27, 36, 50, 70, 100]
    fused_pretrained:
      like: fused
      streams: [audio_pretrained, lips]
      weights: [0.1, 0.2, 0.4, 0.8, 1.6]
      penalties: *wide_penalties
      lm_weights: *wide_lm_weights
    profile_fused_pretrained: {like: fused_pretrained, streams: [audio_pretrained, profile_lips], variation: {mirror: false}}
    voice_pretrained: {like: face, feature: whisper_voice, adaptation: {kind: map}}
    voice_pretrained_verifier: {kind: verifier, feature: whisper_voice, system: audio_lda}
    fused_pretrained_verifier: {like: fused_verifier, streams: [voice_pretrained_verifier, face_verifier]}
    voice_pretrained_and_face: {like: voice_and_face, streams: [voice_pretrained, face]}

    # Patterson 3.1 and 4: whole-word models of eight states and one Gaussian, on frame differences at the video rate
    mfcc:
      kind: hmm
      feature: mfcc
      transforms: [{kind: deltas}]
      units: {kind: words, states: 8}
      training: {silence_boost: 4}
      calibrate: false  # the papers' systems never reject
    dct:
      kind: hmm
      feature: dct
      rate: 29.97
      transforms: [{kind: difference}]
      units: {kind: words, states: 8}
      calibrate: false
    rc_dct: {like: dct, feature: rc_dct}
    smoothed_rc_dct: {like: dct, feature: smoothed_rc_dct}
    scaled_rc_dct: {like: dct, feature: scaled_rc_dct}
    aifd: {like: dct, feature: aifd}
    bst: {like: dct, feature: bst}
    dct_mesh: {like: dct, feature: dct_mesh}
    rc_dct_mesh: {like: dct, feature: rc_dct_mesh}
    smoothed_rc_dct_mesh: {like: dct, feature: smoothed_rc_dct_mesh}
    scaled_rc_dct_mesh: {like: dct, feature: scaled_rc_dct_mesh}
    aifd_mesh: {like: dct, feature: aifd_mesh}
    bst_mesh: {like: dct, feature: bst_mesh}

    # Patterson's Table 4; its row "35 Difference" is dct itself
    dct_35_static: {like: dct, transforms: []}
    dct_15_difference: {like: dct, transforms: [{kind: difference, moving: 15}]}
    dct_15_static_20_difference: {like: dct, transforms: [{kind: difference, static: 15, moving: 20}]}
    dct_35_static_mesh: {like: dct_35_static, feature: dct_mesh}
    dct_15_difference_mesh: {like: dct_15_difference, feature: dct_mesh}
    dct_15_static_20_difference_mesh: {like: dct_15_static_20_difference, feature: dct_mesh}

    # Patterson 2.3: one speaker's isolated words. With so weak a prior, the models are in effect speaker-dependent
    mfdwc:
      like: mfcc
      feature: mfdwc
      training: {silence_boost: 0}
      adaptation: {kind: map, prior_frames: 1, variance_prior_frames: 10}
    geometry:
      like: mfdwc
      feature: geometry
      transforms: [{kind: normalise}, {kind: deltas, order: 1, window: 4}]
    geometry_mesh: {like: geometry, feature: geometry_mesh}
    fuzzy_and: {kind: late_fusion, streams: [mfdwc, geometry], rule: fuzzy_and, steps: 51, weights: by_snr}
    fuzzy_and_by_noise: {like: fuzzy_and, weights: by_noise_and_snr}
    fuzzy_and_estimated: {like: fuzzy_and, weights: estimated}
    fuzzy_and_mesh: {like: fuzzy_and, streams: [mfdwc, geometry_mesh]}

    # Dean 2.3 and 4
    mfcc_phone:
      kind: hmm
      feature: mfcc_16
      transforms: [{kind: deltas}]
      units: {kind: phones, states: 3, pause: sp, pause_states: 1}
      training: {gaussians: 2}
      adaptation: {kind: mllr, prior_frames: 300}
      calibrate: false
    eigenlips:
      kind: hmm
      feature: pixels
      transforms: [{kind: pca, dimensions: 20}, {kind: deltas, window: 6}]
      align_with: mfcc_phone
      training: {gaussians: 2}
      adaptation: {kind: mllr, prior_frames: 300}
      calibrate: false
    eigenlips_mesh: {like: eigenlips, feature: pixels_mesh}
    decision_fusion: {kind: late_fusion, streams: [mfcc_phone, eigenlips], rule: weighted_sum, weights: by_noise_and_snr}
    decision_fusion_best: {like: decision_fusion, weights: oracle}
    decision_fusion_mesh: {like: decision_fusion, streams: [mfcc_phone, eigenlips_mesh]}

    # Dean's proposals (5), all on the mesh tracker
    mean_removed:
      like: eigenlips_mesh
      transforms: [{kind: normalise}, {kind: pca, dimensions: 20}, {kind: deltas, window: 6}]
    flow: {like: eigenlips, feature: flow}
    contour: {like: eigenlips, feature: contour}

# The Lombard GRID corpus (Alghamdi, Maddock, Marxer, Barker and Brown, 2018; CC BY 4.0). RESULTS.md has its scores.
# Its sentences are GRID's, so it takes that recipe's grammar, keywords and lexicon.
extends: grid

reader:
  kind: lombard_grid
  # The published split (Ma, Petridis and Pantic, 2022). The reader fills in define.splits.unseen from these.
  dev_speakers: [s2, s10, s22, s29, s40, s48]
  test_speakers: [s4, s7, s8, s12, s13, s24, s30, s31, s45, s49, s51, s55]

experiments: [unseen]

define:
  splits:
    seen: null
    unseen: {refit: false}
    # A speaker says the same sentences in both styles, so the partitions must differ in their sentences.
    identify: {kind: sentences, train: 0.6, dev: 0.15}

  subsets:
    plain: {tasks: [plain]}
    lombard: {tasks: [lombard]}

  systems:
    # No audio, and none of the corpus' word times, which were made from the audio.
    lips_start: {start: flat}
    lips_gmm_silent: {like: lips_gmm, align_with: lips_start}
    lips_encoder_silent: {like: lips_encoder, align_with: lips_start}
    lips_silent: {like: lips, streams: [lips_encoder_silent, lips_gmm_silent]}
    profile_lips_start: {like: lips_start, feature: profile_mouth}
    profile_lips_silent: {like: profile_lips, align_with: profile_lips_start}

  experiments:
    seen: null
    effects: {split: unseen}
    pairs: null
    pairs_unseen: null
    video_conditions: null

    unseen:
      systems: [guess, mfcc, dct_mesh, lips_gmm, lips, audio, fused]
      test_sets: {test: {by_task: [plain, lombard]}}
      snrs: [6, 0, -6]
      table: {title: unseen speakers}

    styles:
      split: unseen
      systems: [lips, audio, fused]
      test_sets:
        plain: {train: plain, test: plain}
        plain_trained_on_lombard: {train: lombard, test: plain}
        lombard: {train: lombard, test: lombard}
        lombard_trained_on_plain: {train: plain, test: lombard}
      noises: [babble]
      snrs: [0]
      table: {title: "one speaking style in training, on unseen speakers"}

    silent:  # `speechread compare unseen/lips silent/lips` pairs a system with its audio-trained counterpart
      split: unseen
      systems: [guess, lips_gmm, lips]
      stand_ins: {lips_gmm: lips_gmm_silent, lips: lips_silent}
      test_sets: {test: {by_task: [plain, lombard]}}
      table: {title: "lipreading trained with no audio, on unseen speakers", metrics: [wer, keyword_error]}

    identify:
      systems: [audio, lips, fused, mfcc_phone, eigenlips_mesh, decision_fusion_mesh, mean_removed]
      test_sets:
        one_word: {systems: [mfcc_phone, eigenlips_mesh, decision_fusion_mesh, mean_removed]}
      snrs: [12, 6, 0, -6]
      table:
        remark: Each speaker's clips come from one recording session, which inflates identification accuracy, especially by face.

    verify:
      split: unseen
      systems: [audio, lips, fused]
      stand_ins: {audio: voice_verifier, lips: face_verifier, fused: fused_verifier,
                  audio_pretrained: voice_pretrained_verifier, fused_pretrained: fused_pretrained_verifier}
      test_sets:
        test: {task: verify, verification: {utterances: 5, enrollments: 5, enroll_tasks: [plain], test_tasks: [lombard]}}
      noises: [babble]
      snrs: [12, 6, 0, -6]
      table:
        title: "verification of unseen speakers, enrolled on five plain sentences and tested on one Lombard sentence"
        metrics: [eer, min_dcf, hter]
        remark: >-
          audio is the voice alone. Each speaker's clips come from one recording session, which lowers every error rate,
          above all those of lips and fused.

    # The papers' experiments, on the mesh tracker
    features:
      split: unseen
      systems: [aifd_mesh, dct_mesh, rc_dct_mesh, smoothed_rc_dct_mesh, bst_mesh]
      test_sets: {moving_trained: null}
      table: {title: "Patterson's Table 5, on unseen speakers, with added head motion"}

    noise:
      split: identify
      systems: [mfdwc, geometry_mesh, fuzzy_and_mesh]
      snrs: [12, 6, 0, -6]

    differences:
      table: {title: "Patterson's Table 4, on unseen speakers"}

    confusion:
      systems: [mfcc_phone, eigenlips_mesh]
      snrs: [6, -6]

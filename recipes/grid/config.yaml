# The GRID corpus (Cooke, Barker, Cunningham and Shao, 2006; CC BY 4.0). RESULTS.md has its scores.
reader:
  kind: grid
  download_talkers: [s1, s2, s3, s4, s5, s26, s30, s31, s32, s33, s34]

experiments: [seen, unseen]

grammar:
  kind: slots
  slots:
    - [bin, lay, place, set]
    - [blue, green, red, white]
    - [at, by, in, with]
    - [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, x, y, z]
    - &digits [zero, one, two, three, four, five, six, seven, eight, nine]
    - [again, now, please, soon]
keywords: [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, x, y, z,
           zero, one, two, three, four, five, six, seven, eight, nine]
cut_words: *digits
lexicon: lexicon.txt

define:
  splits:
    seen: {kind: shares, train: 0.75, dev: 0.10, least_utterances: 200}
    unseen:
      kind: listed
      refit: true
      lists:
        - {test: [s2, s30], dev: [s3, s31]}
        - {test: [s3, s31], dev: [s4, s32]}
        - {test: [s4, s32], dev: [s5, s33]}
        - {test: [s5, s33], dev: [s26, s34]}
        - {test: [s26, s34], dev: [s2, s30]}
    identify: {kind: round_robin, count: 3, most_utterances: 20, dev_every: 3, refit: true}

  subsets:
    moving: {video: [moving]}
    still_and_moving: {video: [untouched, moving]}
    in_turn: {pairs: in_turn}
    mouthing: {pairs: mouthing}
    together: {pairs: together}

  # Audio that does not match the video: 200 ms late, or replaced by a repeated chord
  effects:
    late: pad 0.2
    tones: synth sawtooth C3 synth triangle mix E4 synth square mix G4 synth exp amod 3

  # Three quarters of GRID's words are shorter than eight video frames. So the state count follows a word's duration,
  # and the video is interpolated to 100 Hz. Systems that are `like` these two inherit this.
  systems:
    dct: {rate: 100, units: {seconds_per_state: 0.03}}
    mfcc: {units: {seconds_per_state: 0.03}}
    # With a lexicon and audio, the network also learns from targets that know no vocabulary
    audio_phones: {like: audio_gmm, units: {kind: phones}}
    lips_convolution: {phones_from: audio_phones, predict_audio: true}

  experiments:
    seen:
      split: seen
      systems: [guess, dct_mesh, lips, audio, early, fused]
      noises: all
      snrs: [12, 6, 0, -6]
      table: {title: speakers seen in training}

    unseen:
      split: unseen
      systems: [guess, dct_mesh, lips, audio, early, fused]
      noises: all
      snrs: [12, 6, 0, -6]
      table: {title: unseen speakers, metrics: [wer, keyword_error]}

    adapt:
      split: unseen
      systems: [lips, audio, fused]
      test_sets:
        unadapted: {adaptation: {mode: none}}
        unsupervised: {adaptation: {mode: unsupervised}}
        test: {adaptation: {mode: supervised}}
      table:
        title: adaptation to unseen speakers
        remark: The test set `test` is scored after 20 labelled sentences of the speaker. All three have the same clips.

    features:
      split: seen
      systems: [aifd, dct, rc_dct, smoothed_rc_dct, scaled_rc_dct, bst,
                aifd_mesh, dct_mesh, rc_dct_mesh, smoothed_rc_dct_mesh, scaled_rc_dct_mesh, bst_mesh]
      test_sets:
        still: {}
        moving: {test: moving}
        moving_trained: {train: still_and_moving, test: moving}
      table: {title: "Patterson's Table 5, with added head motion"}

    noise:
      split: seen
      systems: [mfdwc, geometry, fuzzy_and, fuzzy_and_by_noise, fuzzy_and_estimated]
      test_sets: {test: {task: cut_words}}
      noises: all
      snrs: [18, 12, 6, 0, -6]
      table: {title: "Patterson's Tables 2 and 3, on segmented digits", metrics: [word_id]}

    differences:
      split: unseen
      systems: [guess, dct_35_static_mesh, dct_mesh, dct_15_difference_mesh, dct_15_static_20_difference_mesh]
      table: {title: "Patterson's Table 4, on unseen speakers", metrics: [wer, keyword_error]}

    effects:
      split: seen
      systems: [audio, mfcc]
      effects: [telephone, reverberation, fast]
      table: {title: SoX effect chains}

    mismatch:
      split: unseen
      systems: [lips, audio, fused]
      effects: [late, tones]
      table: {title: "audio that is 200 ms late, or replaced by a repeated chord, on unseen speakers"}

    pairs:
      split: seen
      systems: [lips, audio, fused]
      test_sets:
        in_turn: {test: in_turn}
        mouthing: {test: mouthing}
        together: {test: together}
      table:
        title: "two test clips of one speaker side by side, with each face transcribed"
        metrics: [wer, active_speaker, diarisation_error]
        remark: "audio uses no video, and assigns every word to both faces. lips cannot distinguish mouthing from speech."

    pairs_unseen:
      like: pairs
      split: unseen
      table: {title: "two unseen speakers side by side, with each face transcribed"}

    video_conditions:
      split: seen
      systems: [lips, audio, fused]
      test_sets:
        untouched: {}
        moving: {test: moving, systems: [lips, fused]}
        backdrop: {test: backdrop, systems: [lips, fused]}
        bystander: {test: bystander, systems: [lips, fused]}
        half_resolution: {test: half_resolution, systems: [lips, fused]}
        dim: {test: dim, systems: [lips, fused]}
        covered: {test: covered, systems: [lips, fused]}
        all_at_once: {test: all_at_once, systems: [lips, fused]}
      noises: [babble]
      snrs: [0]
      table: {title: "degraded video, with models trained on clean video"}

    identify:
      split: identify
      systems: [audio, lips, fused, mfcc_phone, eigenlips, decision_fusion, decision_fusion_best,
                eigenlips_mesh, mean_removed, flow, contour]
      stand_ins: {audio: voice_verifier, lips: face_verifier, fused: fused_verifier,
                  audio_pretrained: voice_pretrained, fused_pretrained: voice_pretrained_and_face}
      test_sets:
        test: {task: speakers, systems: [audio, lips, fused, audio_pretrained, fused_pretrained]}
        one_word:
          task: cut_words
          systems: [mfcc_phone, eigenlips, decision_fusion, decision_fusion_best,
                    eigenlips_mesh, mean_removed, flow, contour]
      noises: [babble]
      snrs: [12, 9, 6, 3, 0, -3, -6]
      table:
        title: "speaker identification from a sentence (test) or one digit (one_word), and digit identification"
        metrics: [speaker_id, word_id]
        remark: >-
          Each speaker's clips come from few recording sessions, and codec and frame size differ by speaker.
          Both inflate speaker identification accuracy.

    confusion:
      split: identify
      systems: [mfcc_phone, eigenlips]
      test_sets: {test: {task: phones, phones_from: mfcc_phone}}
      noises: [babble]
      snrs: [12, 9, 6, 3, 0, -3, -6]
      table: {title: "Dean's Tables 1 and 2", metrics: [phoneme_id, speaker_id, joint_id]}

# The CUAVE corpus, with every table of Patterson et al. (2002) and Dean et al. (2005). See docs/corpora.md.
reader: {kind: cuave}

# `profiles` and `pairs` are not defaults: a copy of the corpus may lack their labels, which would fail the run.
experiments: [noise, differences, features, baseline, continuous, fusion, video_conditions, confusion, identify, verify]

# The isolated digits have a fixed order, so the grammar is a free loop that constrains neither length nor order.
grammar: {kind: loop, words: [zero, one, two, three, four, five, six, seven, eight, nine]}
lexicon: lexicon.txt

define:
  subsets:
    still: {tasks: [still]}
    moving: {tasks: [moving]}
    continuous_still: {tasks: [continuous_still]}
    all_still: {tasks: [still, continuous_still]}
    continuous_moving: {tasks: [continuous_moving]}
    in_turn: {tasks: [pairs_in_turn]}
    together: {tasks: [pairs_together]}
    backdrop: {tasks: [still]}
    bystander: {tasks: [still]}
    half_resolution: {tasks: [still]}
    dim: {tasks: [still]}
    covered: {tasks: [still]}
    all_at_once: {tasks: [still]}

  systems:  # a sequence has ten digits or more
    voice_verifier: {enrollment_utterances: 2}
    face_verifier: {enrollment_utterances: 2}

  # Patterson does not name the speakers. As in Ngiam et al. (2011), even speakers train and odd speakers test.
  splits:
    all_talkers:
      kind: listed
      tasks: [still, moving, continuous_still, continuous_moving]
      refit: true
      lists:
        - train: [s02, s04, s06, s10, s12, s14, s18, s20, s22, s26, s28, s30, s34, s36]
          dev: [s08, s16, s24, s32]
          test: [s01, s03, s05, s07, s09, s11, s13, s15, s17, s19, s21, s23, s25, s27, s29, s31, s33, s35]
    fourteen_talkers:
      like: all_talkers
      tasks: [still, moving]
      lists: [{train: [s02, s04, s06, s10, s12, s14], dev: [s08], test: [s01, s03, s05, s07, s09, s11, s13]}]
    profiles: {like: all_talkers, tasks: [profile]}
    pairs:
      kind: listed
      tasks: [continuous_still, pairs_in_turn, pairs_together]
      lists:
        - train: [s01, s02, s03, s04, s05, s06, s07, s09, s10, s11, s12, s13, s14, s15, s17, s18,
                  s19, s20, s21, s22, s23, s25, s26, s27, s28, s29, s30, s31, s33, s34, s35, s36]
          dev: [s08, s16, s24, s32, g01a, g01b, g02a, g02b, g03a, g03b, g04a, g04b]
          test: [g05a, g05b, g06a, g06b, g07a, g07b, g08a, g08b, g09a, g09b, g10a, g10b, g11a, g11b, g12a, g12b,
                 g13a, g13b, g14a, g14b, g15a, g15b, g16a, g16b, g17a, g17b, g18a, g18b, g19a, g19b, g20a, g20b]
    two_talkers:
      kind: listed
      tasks: [still]
      lists: [{train: [s04], dev: [s08], test: [s03]}]
    still_sequences:
      kind: listed
      by: name
      tasks: [still, continuous_still]
      refit: true
      lists: [{train: [still1, still2, still3], dev: [still4], test: [still5]}]
    dean:
      like: still_sequences
      lists: [{train: [still1, still2, still3, continuous_still1], dev: [still4], test: [still5, continuous_still2]}]

  experiments:
    noise:
      split: still_sequences
      systems: [mfdwc, geometry, fuzzy_and, fuzzy_and_by_noise, fuzzy_and_estimated]
      test_sets: {test: {task: cut_words}}
      noises: all
      snrs: [18, 12, 6, 0, -6]
      table:
        title: "Patterson's Tables 2 and 3: each speaker's segmented digits in noise"
        metrics: [word_id]
        remark: The paper's figures are for one speaker outside CUAVE. They are context, not a comparison.
        published:
          - {system: mfdwc, metric: word_id, noise: mean, values: {clean: 100, 18: 96.5, 12: 80.9, 6: 52.6, 0: 29.1, -6: 21.0}}
          - {system: geometry, metric: word_id, values: {clean: 87.0}}
          - {system: fuzzy_and, metric: word_id, noise: mean, values: {clean: 100, 18: 99.1, 12: 96.4, 6: 91.5, 0: 87.6, -6: 87.0}}
          - {system: fuzzy_and_by_noise, metric: word_id, noise: mean, values: {clean: 100, 18: 99.3, 12: 96.9, 6: 92.9, 0: 89.9, -6: 88.4}}
          # Table 3's Speech, Machine Gun, F16, Factory and Car, shown where a noise has one of these names
          - {system: fuzzy_and, metric: word_id, noise: speech_shaped, values: {clean: 100, 18: 99, 12: 94, 6: 91, 0: 85, -6: 87}}
          - {system: fuzzy_and_by_noise, metric: word_id, noise: speech_shaped, values: {clean: 100, 18: 99, 12: 95, 6: 91, 0: 87, -6: 87}}
          - {system: fuzzy_and, metric: word_id, noise: machinegun, values: {clean: 100, 18: 100, 12: 99, 6: 96, 0: 92, -6: 87}}
          - {system: fuzzy_and_by_noise, metric: word_id, noise: machinegun, values: {clean: 100, 18: 100, 12: 99, 6: 97, 0: 94, -6: 91}}
          - {system: fuzzy_and, metric: word_id, noise: f16, values: {clean: 100, 18: 98, 12: 97, 6: 91, 0: 88, -6: 87}}
          - {system: fuzzy_and_by_noise, metric: word_id, noise: f16, values: {clean: 100, 18: 99, 12: 97, 6: 92, 0: 89, -6: 89}}
          - {system: fuzzy_and, metric: word_id, noise: factory1, values: {clean: 100, 18: 99, 12: 97, 6: 90, 0: 88, -6: 87}}
          - {system: fuzzy_and_by_noise, metric: word_id, noise: factory1, values: {clean: 100, 18: 99, 12: 98, 6: 92, 0: 91, -6: 88}}
          - {system: fuzzy_and, metric: word_id, noise: volvo, values: {clean: 100, 18: 100, 12: 99, 6: 97, 0: 92, -6: 87}}
          - {system: fuzzy_and_by_noise, metric: word_id, noise: volvo, values: {clean: 100, 18: 100, 12: 99, 6: 97, 0: 93, -6: 90}}

    differences:
      split: two_talkers
      systems: [dct_35_static, dct, dct_15_difference, dct_15_static_20_difference]
      test_sets: {test: {train: still, test: still}}
      table:
        title: "Patterson's Table 4: static against difference features"
        metrics: [accuracy]
        remark: The paper does not name its two speakers, so its figures are not comparable.
        published:
          - {system: dct_35_static, metric: accuracy, values: {test: 6}}
          - {system: dct, metric: accuracy, values: {test: 18}}
          - {system: dct_15_difference, metric: accuracy, values: {test: 10}}
          - {system: dct_15_static_20_difference, metric: accuracy, values: {test: 10}}

    features:
      split: fourteen_talkers
      systems: [aifd, dct, rc_dct, smoothed_rc_dct, scaled_rc_dct, bst]
      test_sets:
        still: {train: still, test: still}
        moving: {train: still, test: moving}
        moving_trained: {train: moving, test: moving}
      table:
        title: "Patterson's Table 5: still and moving speakers"
        metrics: [accuracy]
        remark: The paper picked 14 speakers whose lips segmented well, and does not name them. Its figures are not comparable.
        published:
          - {system: aifd, metric: accuracy, values: {still: 22.40, moving: 21.89, moving_trained: 14.79}}
          - {system: dct, metric: accuracy, values: {still: 27.71, moving: 19.62, moving_trained: 17.70}}
          - {system: rc_dct, metric: accuracy, values: {still: 22.57, moving: 21.53, moving_trained: 21.05}}
          - {system: smoothed_rc_dct, metric: accuracy, values: {still: 27.43, moving: 23.92, moving_trained: 21.53}}
          - {system: bst, metric: accuracy, values: {still: 22.86, moving: 24.46, moving_trained: 21.20}}

    baseline:
      split: all_talkers
      systems: [mfcc, dct, rc_dct, smoothed_rc_dct, bst, guess, audio, lips, fused]
      test_sets:
        still: {train: still, test: still}
        moving: {train: still, test: moving}
      table:
        title: "Patterson's Table 6 and audio baseline, with the project's systems"
        metrics: [accuracy, correct]
        remark: >-
          The paper's 18 and 18 speakers are not named, so they may differ from these. Most isolated sequences count up or
          down, which is why guess does well; the other systems are given no word order.
        published:
          - {system: mfcc, metric: accuracy, values: {still: 87.25}}
          - {system: mfcc, metric: correct, values: {still: 92.25}}
          - {system: dct, metric: accuracy, values: {still: 29.00, moving: 21.12}}
          - {system: rc_dct, metric: accuracy, values: {still: 25.95, moving: 22.39}}
          - {system: smoothed_rc_dct, metric: accuracy, values: {still: 26.47, moving: 24.73}}
          - {system: bst, metric: accuracy, values: {still: 23.85, moving: 21.48}}

    continuous:
      split: all_talkers
      systems: [mfcc, dct, rc_dct, smoothed_rc_dct, bst, guess, audio, lips, fused]
      test_sets:
        still: {train: continuous_still, test: continuous_still}
        moving: {train: continuous_still, test: continuous_moving}
      table: {title: the baseline systems on continuous digits, metrics: [accuracy]}

    fusion:
      split: all_talkers
      systems: [lips, audio, early, fused]
      test_sets: {test: {train: still, test: still}}
      noises: all
      snrs: [12, 6, 0, -6]
      table: {title: "the project's systems on unseen speakers, in noise"}

    video_conditions:
      split: all_talkers
      systems: [lips, audio, fused]
      test_sets:
        untouched: {train: still, test: still}
        moving: {train: still, test: moving}
        backdrop: {train: still, test: backdrop, systems: [lips, fused]}
        bystander: {train: still, test: bystander, systems: [lips, fused]}
        half_resolution: {train: still, test: half_resolution, systems: [lips, fused]}
        dim: {train: still, test: dim, systems: [lips, fused]}
        covered: {train: still, test: covered, systems: [lips, fused]}
        all_at_once: {train: still, test: all_at_once, systems: [lips, fused]}
      noises: [babble]
      snrs: [0]
      table: {title: "degraded video, with models trained on clean video"}

    pairs:
      split: pairs
      systems: [lips, audio, fused]
      test_sets:
        in_turn: {train: continuous_still, test: in_turn}
        together: {train: continuous_still, test: together}
      table:
        title: "two speakers (task 6), with each face transcribed"
        metrics: [wer, active_speaker, diarisation_error]
        remark: The speakers in the pairs are not identified, and may be among the training speakers.

    profiles:
      split: profiles
      systems: [guess, dct, lips, audio, fused]
      stand_ins: {dct: profile_dct, lips: profile_lips, fused: profile_fused, fused_pretrained: profile_fused_pretrained}
      noises: [babble]
      snrs: [0]
      table:
        title: "profile views (task 3), trained and tested separately from frontal views"
        remark: The profile tracker is almost untested on real video. Check its overlay before relying on a score.

    verify:
      split: all_talkers
      systems: [audio, lips, fused]
      stand_ins: {audio: voice_verifier, lips: face_verifier, fused: fused_verifier,
                  audio_pretrained: voice_pretrained_verifier, fused_pretrained: fused_pretrained_verifier}
      test_sets:
        test:
          task: verify
          train: still
          test: all_still
          verification: {utterances: 2, enrollments: 2, enroll_tasks: [still], test_tasks: [continuous_still]}
      noises: [babble]
      snrs: [12, 6, 0, -6]
      table:
        title: "verification of unseen speakers, enrolled on two sequences of isolated digits and tested on a continuous one"
        metrics: [eer, min_dcf, hter]
        remark: >-
          audio is the voice alone. Each speaker's clips come from one recording session, which lowers every error rate,
          above all those of lips and fused.

    confusion:
      split: dean
      systems: [mfcc_phone, eigenlips]
      test_sets: {test: {task: phones, phones_from: mfcc_phone}}
      noises: [babble]
      snrs: [12, 9, 6, 3, 0, -3, -6]
      table:
        title: "Dean's Tables 1 and 2: free decoding over every speaker's phones"
        metrics: [phoneme_id, speaker_id, joint_id]
        remark: The paper's phone transcription and babble are not public; ours are a forced alignment and this run's babble.
        published:
          - {system: mfcc_phone, metric: phoneme_id, noise: babble, values: {clean: 71.2, 12: 63.8, 9: 52.8, 6: 38.3, 3: 25.9, 0: 15.6, -3: 8.9, -6: 6.0}}
          - {system: mfcc_phone, metric: speaker_id, noise: babble, values: {clean: 65.3, 12: 52.7, 9: 44.6, 6: 34.6, 3: 24.7, 0: 13.8, -3: 6.5, -6: 2.9}}
          - {system: mfcc_phone, metric: joint_id, noise: babble, values: {clean: 61.2, 12: 49.2, 9: 41.7, 6: 31.6, 3: 21.6, 0: 10.8, -3: 4.2, -6: 1.4}}
          - {system: eigenlips, metric: phoneme_id, values: {clean: 38.7}}
          - {system: eigenlips, metric: speaker_id, values: {clean: 58.5}}
          - {system: eigenlips, metric: joint_id, values: {clean: 37.8}}

    identify:
      split: dean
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
        title: "Dean's Figures 1 and 2 (one_word), and the speaker of a whole sequence (test)"
        metrics: [speaker_id, word_id]

"""A plugin for `make false-alarms`, which skips the tests that the sanitizer is right to fail.

true_findings.txt suppresses the bugs in others' kernels. So whatever still fails is a false alarm,
or a bug that is new.
"""

import pytest

# Our own tests whose kernels break a rule on purpose.
DELIBERATE = (
    "test_the_sanitizer_finds_in_a_replay_what_the_run_hid",
    "test_a_thread_can_release_a_lock_while_its_neighbours_wait_for_it",  # it has no fence
    "test_lanes_that_have_left_do_not_hold_up_a_barrier",
    "needs_only_the_alignment_of_its_elements",
    "test_the_losses_and_their_gradients_agree_with_mlx_despite_their_race",
    "onTheCpuAWriteOutOfBoundsStopsTheDispatch",
    "onTheCpuAnUpdateOutOfBoundsStopsTheDispatch",
    # These try the bounds checks of a plain run.
    "ptx/test_checks.py",
    "test_a_random_kernel_that_strays_gets_the_models_verdict",
    "test_extents_beyond_a_buffer_follow_the_rule_for_memory_outside",
    "test_rows_that_share_a_vector_are_summed[cpu-384-3]",
    "test_a_fault_that_nobody_reads_is_printed",
    "aFaultIsTheErrorOfItsCommandBuffer",
    "aRepeatedCommandBufferFailsOnlyInTheRoundsThatStray",
    "aStrayReadInARepeatedCommandBufferFailsOnlyIfItIsUsed",
    "aMappedFileIsReadAndNeverWritten",
    "aHeapGivesRangesAndTakesThemBack",
    "anAddressLeadsOnlyToWhatIsResident",
    "test_what_is_read_outside_a_buffer_may_not_reach_a_texture",
    # These try what we give for values that Metal leaves undefined, or that a Mac treats otherwise.
    "test_division_rounds_toward_zero_and_never_traps",
    "test_shuffles_read_the_right_thread_and_zero_from_an_inactive_one",
    "test_lanes_keep_their_numbers_beside_a_narrow_product",
    "test_fast_functions_meet_the_specification",
    "test_fast_powers_lose_only_what_a_float_exponent_must",
    "test_unqualified_names_follow_the_fast_math_option",
    "test_precise_float_functions_hold_their_bounds",
    "test_the_bounds_hold_without_fma",
    "test_results_that_people_expect_to_be_exact_are",
    "test_rounding_and_splitting_are_exact",
    "test_narrow_floats_convert_and_compute_as_numpy_does",
    "test_conversions_classes_and_second_results",
)
# The sanitizer would need over 13 GB.
TOO_LARGE = "test_more_than_2_to_the_32_elements"


def pytest_collection_modifyitems(items):
    for item in items:
        if any(name in item.nodeid for name in DELIBERATE):
            item.add_marker(pytest.mark.skip(reason="its kernel breaks a rule on purpose"))
        elif TOO_LARGE in item.name:
            item.add_marker(pytest.mark.skip(reason="it needs too much memory"))

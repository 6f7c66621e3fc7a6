from scipy import stats

from fractalgen.generator.support.randomness import uniform


def test_it_is_the_published_splitmix64_sequence():
    words = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [uniform(1234567, counter) for counter in range(3)] == [(word >> 11) / 2**53 for word in words]


def test_draws_are_uniform_along_counters_and_across_seeds():
    assert stats.kstest([uniform(5, counter) for counter in range(-2000, 2000)], "uniform").pvalue > 0.01
    assert stats.kstest([uniform(seed, 0) for seed in range(4000)], "uniform").pvalue > 0.01

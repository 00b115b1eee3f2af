#include "scratch.h"

#include "base/machine_limits.h"

#include <sched.h>
#include <sys/resource.h>

static unsigned quota_of(const char *membership)
{
    write_text("membership", membership);
    return cgroup_cpu_quota("membership", ".");
}

TEST(rounds_a_quota_up)
{
    static const struct {
        const char *text;
        unsigned cpus;
    } cases[] = {{"150000 100000\n", 2}, {"50000 100000\n", 1}, {"200000 50000\n", 4},
                 {"max 100000\n", 0},    {"100 0\n", 0},        {"", 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_text("cpu.max", cases[i].text);
        assert_int_equal(quota_of("0::/\n"), cases[i].cpus);
    }
    assert_int_equal(cgroup_cpu_quota("absent", "."), 0);
}

TEST(takes_the_tightest_ancestor)
{
    shell("mkdir -p 'a/b:c/d'; echo 800000 100000 > cpu.max; echo 300000 100000 > a/cpu.max;"
          "echo max 100000 > a/b:c/cpu.max; echo 500000 100000 > a/b:c/d/cpu.max");
    assert_int_equal(quota_of("0::/a/b:c/d\n"), 3);
    assert_int_equal(quota_of("0::/elsewhere\n"), 8);
}

TEST(reads_version_1)
{
    shell("mkdir -p cpu,cpuacct/job cpuset; cd cpu,cpuacct; echo -1 > cpu.cfs_quota_us;"
          "echo 100000 | tee cpu.cfs_period_us > job/cpu.cfs_period_us;"
          "echo 150000 > job/cpu.cfs_quota_us; cp -r job ../cpuset");
    assert_int_equal(quota_of("5:memory:/x\n4:cpu,cpuacct:/job/step\n0::/\n"), 2);
    assert_int_equal(quota_of("4:cpu,cpuacct:/\n3:cpuset:/job\n"), 0);
}

TEST(follows_slurm_and_the_mask)
{
    unsetenv("SLURM_CPUS_ON_NODE");
    unsigned all = cpus_available();
    setenv("SLURM_CPUS_ON_NODE", "1", 1);
    assert_int_equal(cpus_available(), 1);
    setenv("SLURM_CPUS_ON_NODE", "8000", 1);
    assert_int_equal(cpus_available(), all);

    cpu_set_t ours, first, second;
    assert_int_equal(sched_getaffinity(0, sizeof ours, &ours), 0);
    cpu_bind(getpid(), (unsigned)CPU_COUNT(&ours));
    assert_int_equal(cpus_available(), 1);
    sched_getaffinity(0, sizeof first, &first);
    sched_setaffinity(0, sizeof ours, &ours);
    cpu_bind(getpid(), 1);
    sched_getaffinity(0, sizeof second, &second);
    sched_setaffinity(0, sizeof ours, &ours);
    assert_int_equal(CPU_EQUAL(&first, &second), CPU_COUNT(&ours) == 1);
}

static int reserve_under_a_low_limit(void)
{
    struct rlimit limit = {16, 100};
    closefrom(3);
    setrlimit(RLIMIT_NOFILE, &limit);
    if (!descriptors_reserve(13, NULL) || getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_cur != 16)
        return 1;
    if (!descriptors_reserve(97, NULL))
        return 2;
    for (int i = 0; i < 97; i++)
        if (open("/dev/null", O_RDONLY) < 0)
            return 3;
    p3l_error *error = NULL;
    if (descriptors_reserve(5, &error))
        return 4;
    return strcmp(error->kind, "limit") == 0 && strstr(error->message, "ulimit -n 105") ? 0 : 5;
}

TEST(raises_the_soft_limit_or_says_what_is_needed)
{
    assert_int_equal(in_child(reserve_under_a_low_limit), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(rounds_a_quota_up),
        SCRATCH_TEST(takes_the_tightest_ancestor),
        SCRATCH_TEST(reads_version_1),
        SCRATCH_TEST(follows_slurm_and_the_mask),
        SCRATCH_TEST(raises_the_soft_limit_or_says_what_is_needed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

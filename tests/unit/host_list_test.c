#include "scratch.h"

#include "launchers/commands.h"

static void assert_hosts(host_list *list, const char *expected)
{
    char *text;
    size_t len;
    FILE *out = must_open_text(&text, &len);
    for (size_t i = 0; i < list->count; i++)
        fprintf(out, "%s%s=%u", i ? " " : "", list->hosts[i].name, list->hosts[i].slots);
    fclose(out);
    assert_string_equal(text, expected);
    free(text);
    host_list_free(list);
}

static void assert_parses(const char *text, const char *expected)
{
    host_list list = {0};
    p3l_error *error = NULL;
    host_list_parse(&list, text, &error);
    assert_no_error(error);
    assert_hosts(&list, expected);
}

static void assert_refused(const char *text, const char *part)
{
    host_list list = {0};
    p3l_error *error = NULL;
    assert_false(host_list_parse(&list, text, &error));
    assert_error(&error, "usage", part);
    host_list_free(&list);
}

static void assert_reads(const char *content, const char *expected)
{
    host_list list = {0};
    p3l_error *error = NULL;
    write_text("my hosts", content);
    host_list_read(&list, "my hosts", &error);
    assert_no_error(error);
    assert_hosts(&list, expected);
}

static void assert_unreadable(const char *path, const char *part)
{
    host_list list = {0};
    p3l_error *error = NULL;
    assert_false(host_list_read(&list, path, &error));
    assert_error(&error, "usage", part);
    host_list_free(&list);
}

TEST(parses_names_and_slots)
{
    assert_parses("a,b:8", "a=0 b=8");
    assert_parses(" me@a.example:2 , b ,", "me@a.example=2 b=0");
    assert_parses("::1,[fd00::2]:4,10.0.0.1:3", "::1=0 fd00::2=4 10.0.0.1=3");
    assert_parses("a,b:2,a,b:3,a", "a=3 b=5");
}

TEST(expands_ranges)
{
    assert_parses("n[08-10,7]:2,m", "n08=2 n09=2 n10=2 n7=2 m=0");
    assert_parses("r[1-2]n[1,3]-ib", "r1n1-ib=0 r1n3-ib=0 r2n1-ib=0 r2n3-ib=0");
    assert_refused("n[3-1]", "range of hosts");
    assert_refused("n[]", "range of hosts");
    assert_refused("n[1-2", "not a host name");
    assert_refused("n[1-999999999]", "limit of 4096 hosts");
}

TEST(refuses_what_could_be_options_or_code)
{
    const char *bad[] = {"-oProxyCommand=x", "me@-x", "a;b", "a b", "$(x)", "a'b", ":4", "a:b:4"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_refused(bad[i], "not a host name");
    const char *slots[] = {"a:", "a:0", "a:-1", "a:4097", "a:2x", "a:99999999999999999999"};
    for (size_t i = 0; i < COUNT_OF(slots); i++)
        assert_refused(slots[i], "from 1 to 4096 slots");
    assert_refused(" , ", "empty");
}

TEST(reads_files_as_users_save_them)
{
    assert_reads("a\nb:8\nc slots=4 max_slots=9\n", "a=0 b=8 c=4");
    assert_reads("\xef\xbb\xbf# rack é\r\n\r\n  a\tslots=2 # old\r\nb:8", "a=2 b=8");
    assert_reads("a\rb:2\r", "a=0 b=2");
}

TEST(says_what_is_wrong_with_a_file)
{
    write_text("hosts", "a\n\nb cpus=4\n");
    assert_unreadable("hosts", "hosts:3: ");
    write_text("hosts", "# none\n");
    assert_unreadable("hosts", "names no host");
    write_bytes("hosts",
                "\xff\xfe"
                "a\0\n\0",
                6);
    assert_unreadable("hosts", "UTF-8");
    assert_unreadable("missing", "No such file");
    assert_unreadable(".", "Is a directory");
}

TEST(reads_an_allocation)
{
    host_list list = {0};
    assert_true(host_list_of_allocation(&list, "n[1-3],gpu", "8(x2),4,16", NULL));
    assert_hosts(&list, "n1=8 n2=8 n3=4 gpu=16");
    assert_false(host_list_of_allocation(&list, "n1", "many", NULL));
    host_list_free(&list);
}

static cluster_plan plan_of(p3l_cluster given)
{
    cluster_plan plan;
    assert_true(cluster_plan_make(&plan, &given, "/bin/p3l", 2, NULL));
    return plan;
}

TEST(leaves_the_drivers_node_of_an_allocation_to_the_driver)
{
    setenv("SLURM_JOB_ID", "1", 1);
    setenv("SLURM_JOB_NODELIST", "n[1-2]", 1);
    setenv("SLURM_JOB_CPUS_PER_NODE", "8,4", 1);
    setenv("SLURMD_NODENAME", "n1", 1);
    cluster_plan plan = plan_of((p3l_cluster){0});
    assert_int_equal(plan.launcher, LAUNCH_SLURM);
    assert_int_equal(plan.own_slots, 8);
    assert_hosts(&plan.hosts, "n2=4");
    cluster_plan_free(&plan);
    plan = plan_of((p3l_cluster){.launcher = "local"});
    assert_false(cluster_plan_has_others(&plan));
    cluster_plan_free(&plan);
    unsetenv("SLURM_JOB_ID");
}

TEST(logs_in_to_its_own_machine_only_if_told_how)
{
    cluster_plan plan = plan_of((p3l_cluster){.hosts = "a,localhost:3,b:2"});
    assert_int_equal(plan.own_slots, 3);
    assert_hosts(&plan.hosts, "a=0 b=2");
    cluster_plan_free(&plan);
    plan = plan_of((p3l_cluster){.hosts = "localhost:3", .ssh = "ssh -p 2222"});
    assert_int_equal(plan.own_slots, 0);
    assert_hosts(&plan.hosts, "localhost=3");
    cluster_plan_free(&plan);
}

TEST(listens_on_loopback_unless_a_host_is_elsewhere)
{
    const struct {
        p3l_cluster given;
        const char *address;
    } cases[] = {{{.ticket = "t"}, "127.0.0.1"},
                 {{.hosts = "a,b", .launcher = "local"}, "127.0.0.1"},
                 {{.hosts = "me@localhost,127.0.0.2"}, "127.0.0.1"},
                 {{.hosts = "127.0.0.1,b"}, "0.0.0.0"},
                 {{.hosts = "b", .interface = "10.1.2.3"}, "10.1.2.3"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cluster_plan plan = plan_of(cases[i].given);
        assert_string_equal(plan.address, cases[i].address);
        cluster_plan_free(&plan);
    }
}

TEST(a_shell_reads_back_the_same_words)
{
    words given = {0};
    words_add_all(&given,
                  (const char *[]){"printf", "<%s>", "it's", "", "$(x) `y` *", "a\nb", NULL});
    char *line = shell_line(&given), *script = must_format("%s > said", line);
    shell(script);
    assert_file("said", "<it's><><$(x) `y` *><a\nb>");
    free(script);
    free(line);
    words_free(&given);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(parses_names_and_slots),
        SCRATCH_TEST(expands_ranges),
        SCRATCH_TEST(refuses_what_could_be_options_or_code),
        SCRATCH_TEST(reads_files_as_users_save_them),
        SCRATCH_TEST(says_what_is_wrong_with_a_file),
        SCRATCH_TEST(reads_an_allocation),
        SCRATCH_TEST(leaves_the_drivers_node_of_an_allocation_to_the_driver),
        SCRATCH_TEST(logs_in_to_its_own_machine_only_if_told_how),
        SCRATCH_TEST(listens_on_loopback_unless_a_host_is_elsewhere),
        SCRATCH_TEST(a_shell_reads_back_the_same_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* libexec/p3l/p3l-node: the worker of hosts that use only C kernels. */
#include <p3l/p3l.h>

#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    if (argc < 2 || strcmp(argv[1], "node") != 0) {
        fputs("p3l-node is started by the p3l engine, as `p3l-node node`.\n", stderr);
        return 2;
    }
    return p3l_node_main(argc - 1, argv + 1, NULL);
}

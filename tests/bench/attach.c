/* Usage: attach OBJECT. Attaches an object's programs, says so, and holds them until input ends. */
#include <bpf/libbpf.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    struct bpf_object *object = argc == 2 ? bpf_object__open(argv[1]) : NULL;
    if (!object || bpf_object__load(object))
        return 1;
    for (struct bpf_program *program = NULL; (program = bpf_object__next_program(object, program));)
        if (!bpf_program__attach(program))
            return 1;
    puts("attached");
    fflush(stdout);
    getchar();
    return 0;
}

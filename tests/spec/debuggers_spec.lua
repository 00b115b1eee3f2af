-- Sequential mode is one process, so the usual tools see the kernels.
local support = require "support"

-- Neither tool can run a program that has a sanitizer's runtime.
local it_unsanitized = os.getenv "P3L_SANITIZE" and pending or it

-- Runs a kernel that crashes, under a tool.
local function crash_under(tool, options)
    local line = ("exec %s %s run --sequential --plugin %s -e %s"):format(
        tool,
        support.quote(support.command),
        support.quote(support.plugin "faults"),
        support.quote 'farm(seq("t_faulty", { at = 1, how = "segfault" }))(1)'
    )
    return support.run("ulimit -c 0; " .. line, options)
end

describe("in sequential mode,", function()
    it_unsanitized("gdb shows the function and file of a crash", function()
        local result = crash_under "gdb -nx -batch -ex run -ex backtrace --args"
        support.contains(result.stdout, "SIGSEGV", "store_through_null", "faults.c:")
    end)

    it_unsanitized("so does valgrind, whose search for leaks spares the unused arena", function()
        local result = crash_under("valgrind -v", { env = { TMPDIR = support.scratch() } })
        support.contains(result.stderr, "Invalid write", "store_through_null (faults.c:")
        local searched = result.stderr:match "Checked ([%d,]+) bytes":gsub(",", "")
        assert.is_true(tonumber(searched) < 2 ^ 30)
    end)
end)

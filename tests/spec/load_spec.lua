-- p3l.load, its cache, and code that changes.
local support = require "support"

local p3l = require "p3l"
local failure, write = support.failure, support.write

local function plugin_source(result, preamble)
    return ([[
#include <p3l/kernel.h>
%s
static int t_answer(p3l_ctx *ctx, const int64_t *in, int64_t *out)
{
    *out = %s;
    return P3L_OK;
}
P3L_KERNEL(t_answer, i64, i64);
]]):format(preamble or "", result)
end

local function compile(folder, name, result)
    write(folder .. "/k.c", plugin_source(result))
    support.output(support.run({
        "cc",
        "-O3",
        "-shared",
        "-fPIC",
        "-I" .. support.prefix .. "/include",
        "k.c",
        "-o",
        name,
    }, { cwd = folder }))
    return folder .. "/" .. name
end

-- Runs FOLDER/main.lua from elsewhere, with a cache of its own.
local elsewhere = support.scratch()
local function run_script(folder, code)
    local options = { cwd = elsewhere, env = { XDG_CACHE_HOME = folder .. "/cache" } }
    return support.p3l({ "run", write(folder .. "/main.lua", code) }, options)
end

describe("p3l.load of a C file", function()
    it("starts at the script's folder, which may have spaces and quotes in its name", function()
        local folder = support.scratch() .. "/Zoë's $HOME; files"
        support.run { "mkdir", folder }
        write(folder .. "/my kernel.c", (plugin_source "*in + 1":gsub("\n", "\r\n")))
        local result = run_script(folder, [[p3l.load "my kernel.c"; print(farm("t_answer", 2)(1))]])
        assert.equal("2\n", support.output(result))
    end)

    it("compiles again only when the source, a header or the flags change", function()
        local folder = support.scratch()
        -- The assembler fails unless the witness is there, and no preprocessor can see that.
        local witness = folder .. "/witness"
        local preamble = ('#include "k.h"\n__asm__(".include \\"%s\\"");'):format(witness)
        local function answer(flags, may_compile)
            os.remove(witness)
            if may_compile then
                write(witness, "")
            end
            local code = 'p3l.load("k.c", { flags = %q }); io.write(seq "t_answer"(0))'
            return support.output(run_script(folder, code:format(flags)))
        end
        write(folder .. "/k.h", "#define TENS 10\n")
        write(folder .. "/k.c", plugin_source("100 + TENS + ONES", preamble))
        assert.equal("111", answer("-DONES=1", true))
        assert.equal("111", answer("-DONES=1", false))
        assert.equal("112", answer("-DONES=2 -lm", true))
        write(folder .. "/k.h", "#define TENS 20\n")
        assert.equal("121", answer("-DONES=1", true))
        write(folder .. "/k.c", plugin_source("200 + TENS + ONES", preamble))
        assert.equal("221", answer("-DONES=1", true))
    end)

    it("shows the compiler's complaint", function()
        local folder = support.scratch()
        write(folder .. "/k.c", plugin_source "undeclared_name")
        local result = run_script(folder, 'p3l.load "k.c"')
        assert.equal(1, result.status)
        support.contains(result.stderr, "k.c:5", "undeclared_name")
    end)

    it("rejects a function that does not match its declaration", function()
        local folder = support.scratch()
        write(folder .. "/k.c", (plugin_source "1":gsub("i64, i64", "i64, f64")))
        support.contains(run_script(folder, 'p3l.load "k.c"').stderr, "t_answer must be")
    end)

    it("names a function that no library supplies", function()
        local folder = support.scratch()
        write(folder .. "/k.c", plugin_source("absent_function()", "int absent_function(void);"))
        local result = run_script(folder, 'p3l.load "k.c"; seq "t_answer"(1)')
        assert.equal(1, result.status)
        support.contains(result.stderr, "absent_function")
    end)
end)

describe("p3l.load refuses", function()
    local folder = support.scratch()

    it("a missing file or a folder", function()
        failure(function() p3l.load(folder .. "/absent.so") end, "absent.so", "No such file")
        failure(function() p3l.load(folder .. "/absent.c") end, "absent.c", "No such file")
        failure(function() p3l.load(folder) end, folder)
    end)

    it("a file that is no library, or part of one", function()
        local plugin = support.read(support.plugin "forms")
        for name, content in pairs { empty = "", text = "hello\n", cut = plugin:sub(1, 5000) } do
            local path = write(("%s/%s.so"):format(folder, name), content)
            assert.equal("plugin", failure(function() p3l.load(path) end, name .. ".so").kind)
        end
    end)

    it("a foreign library", function()
        write(folder .. "/foreign.c", "int foreign(void) { return 1; }")
        support.output(support.run("cc -shared -fPIC foreign.c -o foreign.so", { cwd = folder }))
        failure(function() p3l.load(folder .. "/foreign.so") end, "foreign.so", "kernel")
    end)
end)

describe("one run never mixes versions:", function()
    it("of a plugin that is overwritten during it; the next load gives the new code", function()
        local folder = support.scratch()
        local path, rebuilt = compile(folder, "k.so", "1"), compile(folder, "new.so", "2")
        p3l.load(path)
        local old = p3l.farm("t_answer", 2, { fresh = true })
        local reader = old:stream(p3l.range(1, 6), { window = 1 })
        assert.equal(1, reader:recv())
        write(path, support.read(rebuilt))
        p3l.load(path)
        assert.same({ 1, 1, 1, 1, 1 }, (support.drain(reader)))
        for _, options in support.modes() do
            assert.same({ 2, 2 }, p3l.farm("t_answer", 2):run({ 1, 2 }, options()))
            assert.equal(1, old(1, options()))
        end
    end)

    it("of a Lua module that is edited during it; the next run uses the new code", function()
        local folder = support.scratch()
        write(folder .. "/edited.lua", "return { version = 1 }")
        local code = [[
            local folder = %q
            package.path = folder .. "/?.lua;" .. package.path
            local function edit(version)
                local file = io.open(folder .. "/edited.lua", "w")
                file:write("return { version = ", version, " }")
                file:close()
            end
            local function version() return require("edited").version end
            local seen = {}
            for v in farm(version, 2, { fresh = true }):stream(p3l.range(1, 6), { window = 1 }) do
                seen[#seen + 1] = v
                edit(2)
            end
            print(table.concat(seen, " "))
            for next_version = 3, 4 do
                print(table.concat(farm(version, 2):run { 1, 2 }, " "))
                print(table.concat(farm(version, 2):run({ 1, 2 }, { sequential = true }), " "))
                edit(next_version)
            end
        ]]
        local output = support.output(run_script(folder, code:format(folder)))
        assert.equal("1 1 1 1 1 1\n2 2\n2 2\n3 3\n3 3\n", output)
    end)
end)

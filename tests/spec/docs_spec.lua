-- The manual is true and whole: every sample runs, and every public name has an entry.
--
-- A page's samples run in order in one scratch folder. A ```c sample is a program, or with a first
-- line of `/* NAME.c */` a file for later samples. ```lua is for `p3l run` and ```sh for sh. If a
-- sample has lines that end in `--> text`, those texts are its output, with spaces for tabs;
-- one that is printed in a loop lists its lines with commas.
local support = require "support"
local p3l = require "p3l"

local function read(path) return support.read(support.root .. "/" .. path) end

-- Samples that cannot run here. The file `by` runs each, as the text `proof` in it shows.
local RUN_ELSEWHERE = {
    { sample = "^make deps demo", by = ".ci/run", proof = "make deps demo" },
    { sample = "#SBATCH", by = "tests/cluster/slurm_spec.lua", proof = "docs/cluster.md" },
}

-- Returns a page's samples, as { line =, language =, code = }, and the text around them.
local function parse(path)
    local samples, prose, open = {}, {}, nil
    for number, line in ipairs(support.lines(read(path))) do
        local language = line:match "^%s*```(.*)"
        if language and open then
            samples[#samples + 1], open = open, nil
        elseif language then
            open = { line = number, language = language, code = "" }
        elseif open then
            open.code = open.code .. line .. "\n"
        else
            prose[#prose + 1] = line
        end
    end
    assert(not open, path .. " ends inside a sample")
    return { path = path, samples = samples, prose = table.concat(prose, "\n") }
end

local pages = { parse "README.md" }
for _, name in ipairs(support.list(support.root .. "/docs")) do
    pages[#pages + 1] = name:find "%.md$" and parse("docs/" .. name) or nil
end

-- Samples

local function shell(script, folder)
    return support.run({ "sh", "-ec", script }, {
        cwd = folder,
        env = {
            PREFIX = support.prefix,
            PATH = support.prefix .. "/bin:" .. os.getenv "PATH",
            PKG_CONFIG_PATH = support.prefix .. "/lib/pkgconfig",
        },
    })
end

local runners = {}

function runners.sh(code, folder)
    support.output(shell(code, folder))
end

function runners.c(code, folder)
    local sanitize = os.getenv "P3L_SANITIZE" and '-fsanitize="$P3L_SANITIZE"' or ""
    support.write(folder .. "/sample.c", code)
    local build = "cc -Wall -Werror %s sample.c $(pkg-config --cflags --libs p3l) -o sample"
    support.output(shell(build:format(sanitize) .. "; ./sample", folder))
end

function runners.lua(code, folder)
    local script = support.write(folder .. "/sample.lua", code)
    local output = support.output(support.p3l({ "run", script }, { cwd = folder }))
    local expected = {}
    for text in code:gmatch "%-%-> ([^\n]*)" do
        expected[#expected + 1] = text
    end
    if #expected > 0 then
        local lines = support.lines((output:gsub("\t", " ")))
        assert.equal(table.concat(expected, ", "), table.concat(lines, ", "))
    end
end

local function file_name(sample)
    return sample.language == "c" and sample.code:match "^/%* (%S+%.c) %*/\n"
end

local function is_used_after(page, index, name)
    for i = index + 1, #page.samples do
        local later = page.samples[i]
        if runners[later.language] and later.code:find(name, 1, true) then
            return true
        end
    end
    return false
end

local function other_runner(sample)
    for _, entry in ipairs(RUN_ELSEWHERE) do
        if sample.language == "sh" and sample.code:find(entry.sample) then
            return entry
        end
    end
end

local function test_sample(page, index, folder)
    local sample = page.samples[index]
    local name, other = file_name(sample), other_runner(sample)
    local title = ("the %s sample at line %d "):format(sample.language, sample.line)
    if name then
        support.write(folder .. "/" .. name, sample.code)
        it(title .. "is used by a later one", function()
            assert(is_used_after(page, index, name), "no sample uses " .. name)
        end)
    elseif other then
        it(title .. "is left to " .. other.by, function()
            support.contains(read(other.by), other.proof)
        end)
    elseif sample.language ~= "text" then
        it(title .. "runs", function()
            local run = runners[sample.language] or error "mark it as c, lua, sh or text"
            run(sample.code, folder)
        end)
    end
end

for _, page in ipairs(pages) do
    describe("in " .. page.path .. ",", function()
        local folder = support.scratch()
        assert(require("lfs").link(support.root .. "/examples", folder .. "/examples", true))
        for index in ipairs(page.samples) do
            test_sample(page, index, folder)
        end
    end)
end

-- Names

local function matches(text, pattern)
    local found = {}
    for name in text:gmatch(pattern) do
        found[name] = true
    end
    return found
end

local function add_keys(names, entries)
    for key in pairs(type(entries) == "table" and entries or {}) do
        if type(key) == "string" and not key:find "^__" then
            names[key] = true
        end
    end
    return names
end

-- Its fields, and those that __index gives from a table of its own or one that it closes over.
local function members(value)
    local index = (debug.getmetatable(value) or {}).__index
    local names = add_keys(add_keys({}, value), index)
    for i = 1, type(index) == "function" and debug.getinfo(index, "u").nups or 0 do
        local name, upvalue = debug.getupvalue(index, i)
        add_keys(names, name ~= "_ENV" and upvalue)
    end
    return names
end

-- The refusal of an unknown option lists the known ones.
local function options_of(call)
    local refusal = support.failure(function() call { unheard_of = true } end, "it takes")
    return matches(refusal.message:match "it takes (.*)", "[%w_]+")
end

local function flags()
    local usage = support.output(support.p3l { "--help" })
    return matches(usage .. support.output(support.p3l { "node", "--help" }), " (%-%-%l[%w-]*)")
end

-- Functions and macros. Names that end in an underscore are private, and so is all of abi.h.
local function c_names()
    local folder, names = support.prefix .. "/include/p3l/", {}
    for _, header in ipairs(support.list(folder)) do
        local code = header ~= "abi.h" and support.read(folder .. header) or ""
        add_keys(names, matches(code, "\n#define ([%w_]*[^_%W]) *[^\n%w_]"))
        add_keys(names, matches(code, "\n[%a_][^\n;]-%f[%w_](p3l_[%w_]*[^_%W])%("))
    end
    return names
end

local manual = ""
for i = 2, #pages do
    manual = manual .. pages[i].prose .. "\n"
end

-- `entry` is a pattern with NAME for each of the names, of which `known` must be one.
local function assert_documented(names, known, entry, text)
    assert(names[known], "the search for names did not find " .. known)
    local missing = {}
    for name in pairs(names) do
        local pattern = entry:gsub("NAME", { NAME = name:gsub("%p", "%%%0") .. "%f[^%w_-]" })
        missing[#missing + 1] = not (text or manual):find(pattern) and name or nil
    end
    table.sort(missing)
    assert(#missing == 0, "no entry for " .. table.concat(missing, ", "))
end

describe("the manual has an entry for", function()
    local skeleton = p3l.seq "square"
    local METHOD, ROW = "`%w+:NAME", "\n|[^|\n]-`NAME"

    it("each name in the module", function()
        assert_documented(members(p3l), "optimize", "`p3l%.NAME")
    end)

    it("each name in p3l.eden", function()
        assert_documented(members(require "p3l.eden"), "map_rw", "`[%a.]-%f[%w_]NAME")
    end)

    it("each method of a skeleton", function()
        assert_documented(add_keys(members(skeleton), require "p3l.reshape"), "run", "`s:NAME")
    end)

    it("each method of a reader, a writer or an array", function()
        local reader, writer = p3l.channel()
        assert_documented(members(reader), "recv", METHOD)
        assert_documented(members(writer), "send", METHOD)
        assert_documented(members((skeleton:stream {})), "recv", METHOD)
        assert_documented(members(p3l.array("u8", 1)), "slice", METHOD)
    end)

    it("each option and setting", function()
        assert_documented(options_of(function(o) skeleton(1, o) end), "window", ROW)
        assert_documented(options_of(function(o) p3l.farm(skeleton, 1, o) end), "fresh", ROW)
        assert_documented(options_of(function(o) p3l.stencil(print, o) end), "radius", ROW)
        assert_documented(options_of(p3l.configure), "workers", ROW)
        assert_documented(options_of(function(o) p3l.process(print)({}, o) end), "on", ROW)
    end)

    it("each flag of the command, and so has the man page", function()
        local names = flags()
        assert_documented(names, "--slots", "`NAME")
        assert_documented(names, "--check", "NAME", (read("docs/p3l.1"):gsub("\\%-", "-")))
    end)

    it("each function and macro of the headers", function()
        local names = c_names()
        assert_documented(names, "p3l_fail", "`[^`\n]-%f[%w_]NAME")
        assert.is_true(names.P3L_KERNEL and names.p3l_engine_new)
    end)
end)

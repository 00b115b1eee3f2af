-- Lua functions as kernels, with what they refer to.
local support = require "support"
local twins = require "fixtures.twins"

local p3l = require "p3l"
local seq, failure = p3l.seq, support.failure

for mode, options in support.modes() do
    describe("in " .. mode .. " mode, a Lua kernel", function()
        local function call(kernel, x) return p3l.farm(kernel, 2)(x, options()) end

        it("has copies of its upvalues as they were when it was built", function()
            local number, text, list, nothing = 1, "a", { 10 }, nil
            local s = seq(function(x) return text .. x + number + list[1] .. tostring(nothing) end)
            number, text, list[1], nothing = 2, "b", 20, true
            assert.equal("a111nil", s(100, options()))
        end)

        it("cannot change the driver's variables, nor those of a later run", function()
            local calls = 0
            local s = seq(function()
                calls = calls + 1
                return calls
            end)
            assert.same({ 1, 1 }, { s(0, options()), s(0, options()) })
            assert.equal(0, calls)
        end)

        it("calls helpers that call each other", function()
            local is_odd
            local function is_even(n) return n == 0 or is_odd(n - 1) end
            function is_odd(n) return n ~= 0 and is_even(n - 1) end
            assert.same({ true, false }, { call(is_even, 10), call(is_even, 7) })
        end)

        it("keeps an upvalue shared between its helpers", function()
            local value
            local function set(x) value = x end
            local function get() return value end
            assert.equal(
                5,
                call(function(x)
                    set(x)
                    return get()
                end, 5)
            )
        end)

        it("keeps metatables, cycles and identity", function()
            local Point = {}
            Point.__index = Point
            function Point.__add(a, b) return setmetatable({ x = a.x + b.x }, Point) end
            function Point:double() return self + self end
            local origin = setmetatable({ x = 4 }, Point)
            origin.self = origin
            local names = { [origin] = "origin" }
            assert.same(
                { 8, "origin" },
                call(function() return { origin:double().x, names[origin.self.self] } end, 0)
            )
        end)

        it("uses library functions, through locals or directly", function()
            local floor, format = math.floor, string.format
            assert.equal("2!", call(function(x) return format("%d!", floor(x)) end, 2.5))
            assert.equal("ABC", call(string.upper, "abc"))
            assert.equal("12", call(tostring, 12))
        end)

        it("gets modules by name, in Lua and in C", function()
            assert.equal(7, call(function(x) return twins.affine(x, { a = 2, b = 1 }) end, 3))
            assert.equal(
                "directory",
                call(
                    function(path) return require("lfs").attributes(path, "mode") end,
                    support.fixtures
                )
            )
        end)

        it("has p3l's clock, sleep, pid and arrays", function()
            local slept, pid, length = (table.unpack or unpack)(call(function(n)
                local start = p3l.clock()
                p3l.sleep(0.01)
                return { p3l.clock() - start, p3l.pid(), #p3l.array("u8", n) }
            end, 3))
            assert.same(
                { true, mode == "sequential", 3 },
                { slept >= 0.01, pid == support.pid, length }
            )
        end)

        it("may use coroutines and pcall", function()
            assert.same(
                { 1, false },
                call(function(x)
                    return { coroutine.wrap(function() coroutine.yield(x) end)(), (pcall(error)) }
                end, 1)
            )
        end)

        it("sees the script's globals, and starts in the driver's folder", function()
            local code = [[
                local p3l = require "p3l"
                SCALE, CONFIG = 3, { offset = 1 }
                function helper(x) return x * SCALE + CONFIG.offset end
                local s = p3l.farm(function(x)
                    return helper(x) .. " " .. require("lfs").currentdir():match "[^/]*$"
                end, 2)
                SCALE = 100
                for _, folder in ipairs { "one", "two" } do
                    require("lfs").mkdir(folder)
                    require("lfs").chdir(folder)
                    print(s(2, { sequential = %s }))
                end
            ]]
            local result = support.run { support.lua, "-e", code:format(options().sequential) }
            assert.equal("7 one\n7 two\n", support.output(result))
        end)

        it("has what the script added to Lua's libraries", function()
            local code = [[
                function string.trim(text) return text:match "^%%s*(.-)%%s*$" end
                function math.double(x) return 2 * x end
                local s = seq(function(text) return math.double(#text:trim()) end)
                print(s(" abc ", { sequential = %s }))
            ]]
            local result = support.p3l { "run", "-e", code:format(options().sequential) }
            assert.equal("6\n", support.output(result))
        end)

        it("leaves no redirection of io.write behind", function()
            local code = [[
                local options = { sequential = %s }
                seq(function(x) return io.output "file":write(x) and x end)("first", options)
                seq(function(x) return io.write(x) and x end)("second", options)
                io.write(" ", io.open("file"):read "*a")
            ]]
            local result = support.p3l { "run", "-e", code:format(options().sequential) }
            assert.equal("second first", support.output(result))
        end)

        it("leaves no global behind for another program", function()
            call(function()
                left_behind = true -- luacheck: ignore
                return true
            end, 0)
            assert.is_false(call(function() return left_behind ~= nil end, 0)) -- luacheck: ignore
        end)
    end)
end

describe("a Lua kernel that refers to what cannot be copied is refused by name:", function()
    it("an open file", function()
        local logbook = assert(io.tmpfile())
        failure(function()
            return seq(function(x) return logbook:write(x) end)
        end, "logbook")
        logbook:close()
    end)

    it("a coroutine deep in a table", function()
        local settings = { jobs = { coroutine.create(function() end) } }
        failure(function()
            return seq(function() return #settings end)
        end, "settings.jobs[1]")
    end)
end)

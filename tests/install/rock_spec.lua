-- The ways to install the rock. Each tree is used after the source it came from is gone.
local Sandbox = require "sandbox"

local ROCK = "p3l-" .. Sandbox.version .. "-1"

-- No server is asked, and the builds are quick rather than good.
local function luarocks(version, arguments)
    return ("luarocks --only-server=$HOME/no-server --lua-version %s %s CFLAGS=-O0"):format(
        version, arguments)
end

describe("the rock", function()
    local box

    before_each(function()
        box = Sandbox.new()
    end)

    after_each(function()
        box:remove()
    end)

    local function works_without_source(version, interpreter)
        box:run("rm -r source p3l-*")
        assert.is_true(box:exists("rocks/lib/lua/" .. version .. "/p3l/include/p3l/kernel.h"))
        box:draws_mandelbrot("rocks/bin/p3l")
        box:hosts_lua(('eval "$(luarocks --lua-version %s --tree rocks path --no-bin)"; %s'):format(
            version, interpreter))
    end

    it("installs by luarocks make, and is removed whole", function()
        box:run("cd source; luarocks lint *.rockspec; " .. luarocks("5.4", "make --tree ../rocks"))
        works_without_source("5.4", "lua5.4")
        box:run(luarocks("5.4", "remove --tree rocks p3l"))
        assert.same({}, box:lines("find rocks -type f ! -name manifest"))
    end)

    it("installs from a packed source rock", function()
        box:run("make -C source rock; mv source/build/*.src.rock .; rm -r source/*")
        box:run(luarocks("5.4", "install --tree rocks " .. ROCK .. ".src.rock"))
        works_without_source("5.4", "lua5.4")
    end)

    it("installs from a git URL", function()
        box:run([[
            git init -q source && git -C source add .
            git -C source -c user.name=test -c user.email=test@localhost commit -qm Source
            sed "s|url = .*|url = 'git+file://$HOME/source',|" source/*.rockspec > ]]
            .. ROCK .. ".rockspec")
        box:run(luarocks("5.4", "build --tree rocks " .. ROCK .. ".rockspec"))
        works_without_source("5.4", "lua5.4")
    end)

    it("installs for LuaJIT", function()
        box:run("cd source; " .. luarocks("5.1", "make --tree ../rocks"))
        works_without_source("5.1", "luajit")
        assert.equal("true\n", box:run(
            "rocks/bin/p3l run -e 'print(seq(function() return jit ~= nil end)(1))'"))
    end)

    it("runs busted by luarocks test, and fails when a spec does", function()
        box:run([[
            rm source/tests/spec/*_spec.lua
            echo 'it("runs", function() assert.equal(2, require("p3l").seq(math.abs)(-2)) end)' \
                > source/tests/spec/good_spec.lua]])
        local test = "cd source; CFLAGS=-O0 luarocks --lua-version 5.4 test"
        assert.matches("\n1 passed, 0 failed\n", box:run(test))

        box:run([[echo 'it("fails", function() error() end)' > source/tests/spec/bad_spec.lua]])
        local output, status = box:try(test)
        assert.matches("\n1 passed, 1 failed\n", output)
        assert.not_equal(0, status)
    end)
end)

-- `make dist` and `make install`. The source is deleted and the tree moved before anything is run.
local Sandbox = require "sandbox"

local PKG_CONFIG = "export PKG_CONFIG_PATH=$HOME/tree/lib/pkgconfig; "
local LUA_PATHS = [[export LUA_CPATH="tree/lib/lua/5.4/?.so" ]]
    .. [[LUA_PATH="tree/share/lua/5.4/?.lua;tree/share/lua/5.4/?/init.lua"; ]]
local STRICT = " -Wall -Wextra -Werror "

describe("the installed tree", function()
    local box, lean_output

    setup(function()
        box = Sandbox.new()
        lean_output = box:run([[
            printf '%s\n' '#!/bin/sh' 'case "$*" in *png*|*zlib*|*gmp*) exit 1;; esac' \
                'exec pkg-config "$@"' > lean-pkg-config
            chmod +x lean-pkg-config
            make -C source install CFLAGS=-O0 PKG_CONFIG=$HOME/lean-pkg-config PREFIX=$HOME/lean]])
        box:run([[
            make -C source install CFLAGS=-O0 DESTDIR=$HOME/stage PREFIX=/opt/p3l
            find stage -mindepth 1 -maxdepth 2 > staged
            mv stage/opt/p3l tree

            mkdir -p "shared prefix/lib" && touch "shared prefix/lib/libother.so"
            make -C source install CFLAGS=-O0 PREFIX="$HOME/shared prefix"
            cp -a "shared prefix" "movéd tree"
            make -C source clean uninstall PREFIX="$HOME/shared prefix"
            rm -r source]])
    end)

    teardown(function()
        box:remove()
    end)

    it("is staged under DESTDIR and PREFIX", function()
        assert.same({ "stage/opt", "stage/opt/p3l" }, box:lines("cat staged"))
        for _, file in ipairs {
            "bin/p3l", "include/p3l/p3l.h", "include/p3l/kernel.h", "lib/libp3l.so", "lib/libp3l.a",
            "lib/pkgconfig/p3l.pc", "lib/lua/5.4/p3l/core.so", "share/lua/5.4/p3l/init.lua",
            "libexec/p3l/p3l-node", "share/man/man1/p3l.1",
        } do
            assert.is_true(box:exists("tree/" .. file), file)
        end
    end)

    it("is all that uninstall removes", function()
        assert.same({ "shared prefix/lib/libother.so" },
            box:lines([[find "shared prefix" ! -type d -o -name p3l]]))
    end)

    it("draws the Mandelbrot set", function()
        box:draws_mandelbrot("tree/bin/p3l")
    end)

    it("works from a folder with a space and an accent, through a link on PATH", function()
        box:run([[mkdir links && ln -s "../movéd tree/bin/p3l" links]])
        assert.matches("^1 4 9 16\n", box:run([[
            PATH=$HOME/links:$PATH
            p3l build hosts/kernels.c -o built.so
            p3l run --plugin built.so -e 'print(table.concat(farm("square"):run{1,2,3,4}, " "))']]))
    end)

    it("has one version", function()
        assert.matches(Sandbox.version, box:run("tree/bin/p3l --version"), 1, true)
        assert.same({ Sandbox.version }, box:lines(PKG_CONFIG .. "pkg-config --modversion p3l"))
    end)

    it("leaves out only the plugins that need libpng, zlib or GMP, and says so", function()
        local left_out = {}
        for plugin in lean_output:gmatch("The plugin (%S+) is left out: pkg%-config does not") do
            left_out[#left_out + 1] = plugin .. ".so"
        end
        table.sort(left_out)
        assert.is_true(#left_out >= 2)
        assert.same(left_out,
            box:lines([[diff -rq tree lean | sed -n 's/^Only in tree.*: //p' | sort]]))
        assert.equal("42\n",
            box:run("lean/bin/p3l run -e 'print(farm(function(x) return 2 * x end)(21))'"))
    end)

    describe("library", function()
        local function global_symbols(command)
            return box:lines(command .. " --defined-only | awk 'NF == 3 { print $3 }' | sort")
        end

        it("has a soname, and needs no Lua", function()
            local dynamic = box:run("readelf -d tree/lib/libp3l.so tree/libexec/p3l/p3l-node")
            assert.matches("soname: [libp3l.so.0]", dynamic, 1, true)
            assert.not_matches("lua", dynamic)
            assert.not_matches("lua", box:run("nm tree/lib/libp3l.a | grep -w 'lua.*' || true"))
        end)

        it("exports what its headers declare and nothing else, shared or static", function()
            local declared = box:lines([[
                cd tree/include/p3l
                sed -n '/^typedef/d; s/^[a-z][^(]*\b\(p3l_[a-z_]*\)(.*/\1/p' p*.h | sort]])
            assert.is_true(#declared > 40)
            assert.same(declared, global_symbols("nm -D tree/lib/libp3l.so"))
            assert.same(declared, global_symbols("nm -g tree/lib/libp3l.a"))
        end)

        it("is private to the Lua module, which links no Lua and no line editor", function()
            local module = "tree/lib/lua/5.4/p3l/core.so"
            assert.same({ "luaopen_p3l_core" }, global_symbols("nm -D " .. module))
            local needed = box:run("readelf -d " .. module .. " | grep NEEDED")
            assert.not_matches("liblua", needed)
            assert.not_matches("libedit", needed)
        end)

        for _, compiler in ipairs { "cc -x c -std=c11", "c++ -x c++ -std=c++11" } do
            it("has headers that stand alone under " .. compiler, function()
                assert.equal("", box:run(PKG_CONFIG .. [[
                    for header in p3l kernel provider; do
                        echo "#include <p3l/$header.h>" |]] .. compiler .. STRICT .. [[\
                            -pedantic -fsyntax-only $(pkg-config --cflags p3l) -
                    done]]))
            end)
        end
    end)

    describe("from C", function()
        setup(function()
            box:run(PKG_CONFIG .. [[
                cc -O3 -shared -fPIC -Itree/include hosts/kernels.c -o kernels.so
                cc -c -D_GNU_SOURCE hosts/c_host.c $(pkg-config --cflags p3l)
                cc -o shared_host c_host.o $(pkg-config --libs p3l cmocka) -pthread
                cc -o static_host c_host.o -l:libp3l.a -Wl,--as-needed \
                    $(pkg-config --static --libs p3l) $(pkg-config --libs cmocka)]])
        end)

        it("links either library", function()
            assert.matches("libp3l.so.0", box:run("readelf -d shared_host"), 1, true)
            assert.not_matches("libp3l.so", box:run("readelf -d static_host"), 1, true)
        end)

        -- Without its per-thread cache, malloc's count of bytes in use is exact.
        local function passes(host, test)
            local output = box:run(
                "GLIBC_TUNABLES=glibc.malloc.tcache_count=0 timeout 200 ./" .. host .. " " .. test)
            assert.matches("[  PASSED  ] 1 test", output, 1, true)
        end

        for line in io.lines("tests/install/c_host.c") do
            local test = line:match("cmocka_unit_test%((.*)%)")
            if test then
                it((test:gsub("_", " ")), function()
                    passes("shared_host", test)
                    if not test:find("thousand") then
                        passes("static_host", test)
                    end
                end)
            end
        end

        it("runs the example", function()
            assert.equal("871 takes 178 steps, the most below 1000\n", box:run(PKG_CONFIG .. [[
                cd examples/embed
                cc -std=c11 host.c]] .. STRICT .. [[$(pkg-config --cflags --libs p3l) -o host
                ./host]]))
        end)

        it("runs a plugin in C++ for a host in C++", function()
            assert.equal("extremes 10 30\n", box:run(PKG_CONFIG .. [[
                c++ -std=c++11 hosts/cxx_host.cpp $(pkg-config --cflags --libs p3l) -o cxx_host
                ./cxx_host]]))
        end)

        it("says what is missing when there is no worker program", function()
            local output, status = box:try([[
                P3L_PREFIX=$HOME/nowhere PATH=$HOME/nowhere ./shared_host reads_statistics]])
            assert.not_equal(0, status)
            assert.matches("nowhere/libexec/p3l/p3l-node", output, 1, true)
        end)
    end)

    describe("from Lua", function()
        it("is required by the stock interpreter", function()
            box:hosts_lua(LUA_PATHS .. "lua5.4")
        end)

        it("is required by a C program, in one state after another", function()
            box:run("cc hosts/lua_host.c $(pkg-config --cflags --libs lua5.4) -o lua_host")
            assert.equal(("1 4 9 16\n2 4 6 8\n"):rep(3),
                box:run(LUA_PATHS .. "./lua_host 3 hosts/host.lua"))
        end)

        it("feeds the frame loop", function()
            assert.matches("^664579 primes below 10000000\n",
                box:run(LUA_PATHS .. "lua5.4 examples/embed/frame_loop.lua"))
        end)

        it("lets the command and its workers load C modules", function()
            assert.equal("directory\n", box:run([[tree/bin/p3l run -e '
                local lfs = require "lfs"
                print(seq(function(path) return lfs.attributes(path, "mode") end)("hosts"))']]))
        end)
    end)
end)

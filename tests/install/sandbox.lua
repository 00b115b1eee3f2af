-- A folder outside the checkout, in which shell commands run with none of our environment.
local assert = require "luassert"

local Sandbox = {}
Sandbox.__index = Sandbox

local function quote(text)
    return "'" .. text:gsub("'", [['\'']]) .. "'"
end

local function shell(command)
    local pipe = io.popen("(" .. command .. ") 2>&1; printf '\\n%d' $?")
    local output, status = pipe:read("*a"):match("^(.*)\n(%d+)$")
    pipe:close()
    return output, tonumber(status)
end

local function line_of(command)
    return (shell(command):gsub("\n$", ""))
end

Sandbox.version = line_of("ls *.rockspec"):match("^p3l%-(.*)%-1")

-- `source` is an unpacked `make dist`. `examples` and `hosts` outlive it, as a user's own files.
function Sandbox.new()
    local self = setmetatable({ path = line_of("realpath $(mktemp -d)") }, Sandbox)
    self:run(("make -C %s dist BUILD=$HOME"):format(quote(line_of("pwd"))))
    self:run([[
        mkdir source && tar -xf p3l-*.tar.gz -C source --strip-components=1
        cp -R source/examples examples && cp -R source/tests/install hosts]])
    return self
end

-- The output and the exit status. The first command that fails ends the script.
function Sandbox:try(script)
    return shell(("cd %s && env -i HOME=%s PATH=\"$PATH\" sh -ec %s"):format(
        quote(self.path), quote(self.path), quote(script)))
end

-- The output of a script that must succeed.
function Sandbox:run(script)
    local output, status = self:try(script)
    assert(status == 0, ("exit status %d from\n%s\n%s"):format(status, script, output))
    return output
end

function Sandbox:lines(script)
    local lines = {}
    for line in self:run(script):gmatch("[^\n]+") do
        lines[#lines + 1] = line
    end
    return lines
end

function Sandbox:exists(path)
    return select(2, self:try("test -e " .. quote(path))) == 0
end

-- Runs the Mandelbrot program with `command`, and checks that it wrote a whole picture.
function Sandbox:draws_mandelbrot(command)
    self:run("rm -f mandel.png; " .. command .. " run examples/mandel.lua")
    assert.equal("PNG", self:run("head -c 4 mandel.png | tail -c 3"))
    assert.equal("IEND", self:run("tail -c 8 mandel.png | head -c 4"))
end

-- Runs hosts/host.lua with `interpreter`, which must find the module by itself.
function Sandbox:hosts_lua(interpreter)
    assert.equal("1 4 9 16\n2 4 6 8\n", self:run(interpreter .. " hosts/host.lua"))
end

function Sandbox:remove()
    shell("rm -rf " .. quote(self.path))
end

return Sandbox

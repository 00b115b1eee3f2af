-- What holds for any cluster and can be seen on one machine. tests/cluster has the rest.
local lfs = require "lfs"
local support = require "support"

describe("a run on several hosts", function()
    it("outlasts a suspension of the whole job that is longer than the host timeout", function()
        local job = support.start_p3l {
            "run",
            "--launcher=local",
            "--hosts=a:1,b:1",
            "--host-timeout=2",
            "-e",
            [[
            local squares = farm "square"
            print(squares(2))
            io.stdout:flush()
            while not io.open "resumed" do p3l.sleep(0.01) end
            print(#squares:run(p3l.range(1, 100)), p3l.workers())]],
        }
        job:expect "4\n"
        local all = job:processes()
        support.kill(all, "STOP")
        support.sleep(2.5)
        support.kill(all, "CONT")
        support.sleep(0.5)
        support.write(job.cwd .. "/resumed", "")
        local result = job:wait()
        assert.same({ 0, "4\n100\t2\n", "" }, { result.status, result.stdout, result.stderr })
    end)
end)

describe("a ticket", function()
    it("replaces an old ticket, but no other file", function()
        local folder = support.scratch()
        local function run_over(name)
            local code = "farm 'square'(2) os.execute 'test -e ticket && cp ticket old'"
            return support.p3l({ "run", "--ticket", name, "-e", code }, { cwd = folder })
        end
        support.output(run_over "ticket")
        support.output(run_over "old")
        for _, text in ipairs { "ada:8\n", ("long\n"):rep(10000) } do
            local path = support.write(folder .. "/hosts", text)
            support.contains(run_over("hosts").stderr, "will not write the ticket over", "/hosts")
            assert.equal(text, support.read(path))
        end
    end)

    it("takes neither the mode nor the owner of a file that was there", function()
        local folder = support.scratch()
        local path = support.write(folder .. "/ticket", "")
        support.output(support.run { "chmod", "666", path })
        support.run { "chown", "65534", path } -- which only root can
        local code = "farm 'square'(2) os.execute 'stat -c %a:%u ticket'"
        local result = support.p3l({ "run", "--ticket", path, "-e", code }, { cwd = folder })
        assert.equal(("600:%d\n"):format(lfs.attributes(folder, "uid")), support.output(result))
    end)
end)

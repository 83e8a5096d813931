package commands

import (
	"io/fs"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"testing"

	"streamctl/internal/testkit"
)

// The example is a module of its own, which "go test ./..." leaves out. With this test's build flags,
// it needs no package of ours compiled or vetted a second time.
func TestTheExampleModule(t *testing.T) {
	const folder = "../../docs/go/example"
	// Looking at each file keeps Go from reusing this test's result after one has changed.
	testkit.Must(t, fs.WalkDir(os.DirFS(folder), ".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			_, err = os.Stat(folder + "/" + path)
		}
		return err
	}))
	arguments := []string{"test", "-C", folder}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		arguments = append(arguments, "-race")
	}
	command := exec.CommandContext(t.Context(), "go", append(arguments, "./...")...)
	command.Env = append(os.Environ(), "GOPROXY=off")
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

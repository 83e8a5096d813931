package commands

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by a release build, with -ldflags "-X streamctl/cmd/commands.version=v1.2.3".
var version string

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Show the version",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return printf("%s\n", describeVersion()) },
	}
}

func releaseName() string {
	built := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		built = info.Main.Version
	}
	return cmp.Or(version, built, "(devel)")
}

func describeVersion() string {
	return fmt.Sprintf("streamctl %s %s %s/%s", releaseName(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

package commands

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"streamctl/pipelines"
)

func newSchema(loader pipelines.Loader) *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of pipeline files, for editors",
		Example: `  streamctl schema > streamctl.schema.json
  # Then begin a pipeline file with this line:
  # yaml-language-server: $schema=streamctl.schema.json`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			schema, err := loader.Schema()
			if err != nil {
				return failure{err}
			}
			return printf("%s\n", schema)
		},
	}
}

// addCompletions has the shell offer pipeline files to the commands that take them, and the choices of flags.
func addCompletions(cmd *cobra.Command) {
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	if strings.Contains(cmd.Use, "FILE") {
		cmd.ValidArgsFunction = completeFiles
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if c, ok := flag.Value.(*choice); ok {
			// This fails only for a flag that has its completions already.
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(c.allowed, cobra.ShellCompDirectiveNoFileComp))
		}
	})
	for _, child := range cmd.Commands() {
		addCompletions(child)
	}
}

func completeFiles(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 && !strings.Contains(cmd.Use, "FILE...") {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return []cobra.Completion{"yaml", "yml", "properties", "json"}, cobra.ShellCompDirectiveFilterFileExt
}

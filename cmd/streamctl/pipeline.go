package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"streamctl/pipelines"
)

// withPipeline makes cmd take a pipeline file, and calls action once that has passed its checks.
// The action's first argument names the files in messages.
func withPipeline(cmd *cobra.Command, action func(files string, p *pipelines.Pipeline) error) *cobra.Command {
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("%s takes one pipeline file, but got 0", cmd.Name())
		}
		p, err := pipelines.Load(args...)
		if err != nil {
			return fileProblems{err}
		}
		return action(strings.Join(args, " + "), p)
	}
	return cmd
}

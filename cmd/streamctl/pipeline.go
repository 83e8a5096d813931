package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"streamctl/pipelines"
)

// withPipeline makes cmd take a pipeline file, and calls action once that has passed its checks.
func withPipeline(cmd *cobra.Command, action func(path string, p *pipelines.Pipeline) error) *cobra.Command {
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one pipeline file, but got %d", cmd.Name(), len(args))
		}
		p, err := pipelines.Load(args[0])
		if err != nil {
			return fileProblems{err}
		}
		return action(args[0], p)
	}
	return cmd
}

package main

import (
	"errors"

	"github.com/spf13/cobra"
)

func newImport() *cobra.Command {
	return &cobra.Command{
		Use:   "import FILE...",
		Short: "Print the pipeline that Kafka Connect files describe",
		RunE:  func(*cobra.Command, []string) error { return errors.ErrUnsupported },
	}
}

package commands

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"streamctl/pipelines"
)

const examplesFolder = "pipelines"

func newInit() *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Write the example pipelines, their test cases and their data into ./pipelines",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			outcomes, err := writeExamples(pipelines.Examples())
			if err != nil {
				return failure{fmt.Errorf("cannot write the examples: %w", err)}
			}
			return printf("%s\nTry: streamctl run %s/local-dev.yaml\n", outcomes, examplesFolder)
		},
	}
}

// writeExamples returns one line for each file, saying what became of it.
func writeExamples(examples fs.FS) (outcomes string, err error) {
	err = fs.WalkDir(examples, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		path := filepath.Join(examplesFolder, name)
		if entry.IsDir() {
			return os.MkdirAll(path, 0o777)
		}
		content, err := fs.ReadFile(examples, name)
		if err != nil {
			return err
		}
		outcome, err := writeUnlessPresent(path, content)
		outcomes += outcome + "\n"
		return err
	})
	return outcomes, err
}

func writeUnlessPresent(path string, content []byte) (outcome string, err error) {
	switch present, err := os.ReadFile(path); {
	case errors.Is(err, fs.ErrNotExist):
		return "wrote " + path, create(path, content)
	case err != nil:
		return "", err
	case bytes.Equal(present, content):
		return "kept  " + path, nil
	default:
		return "kept  " + path + " (it differs from the example; delete it to get the example back)", nil
	}
}

// create leaves no partial file behind, which the next run would take for the user's own.
func create(path string, content []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

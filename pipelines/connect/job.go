// Package connect turns the files of a Kafka Connect worker and its
// connectors into a pipeline file. The job that runs is compiled from that very
// text, so the files and their import cannot differ.
//
// Each key is read, refused or remarked on: none is dropped in silence.
//
// This package is not a stable API.
package connect

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"streamctl/engine/config"
)

// Imported is the pipeline that Connect files describe.
type Imported struct {
	// YAML is the pipeline file. It has Variables in place of secrets, and only absolute paths.
	YAML      string
	Variables []Variable

	paths []string
	// origins has an item for each line of YAML.
	origins []setting
	report  *report
}

// Variable stands for a secret.
type Variable struct {
	Name string
	from setting
}

// String says where the value is to be found.
func (v Variable) String() string {
	return fmt.Sprintf("%s (from %s, line %d of %s)", v.Name, v.from.key, v.from.Line, scalar(v.from.File))
}

// Translate reads the files, and those that they refer to. Relative paths start at
// env.Dir, which must be absolute. The job is sound only if Err returns nil.
func Translate(files []File, env config.Environment) *Imported {
	t := newTranslation(env)
	j := &Imported{report: &t.report}
	var sections []*section
	for _, f := range files {
		j.paths = append(j.paths, f.Path)
		sections = append(sections, f.parse(&t.report)...)
	}
	start := setting{Place: Place{j.paths[len(files)-1], config.Start}}
	var d document
	d.line(start, "# Imported from Kafka Connect files.")
	top := t.translate(sections, start)
	if len(t.variables) > 0 {
		d.line(start, "# Set these environment variables:")
	}
	for _, v := range t.variables {
		d.line(start, "#   %s", v)
	}
	d.write(top, "")
	j.YAML, j.origins, j.Variables = d.text.String(), d.origins, t.variables
	return j
}

// LookupEnv gives the secrets of the Connect files under the names that YAML has for them.
func (j *Imported) LookupEnv(name string) (value string, set bool) {
	if i := slices.IndexFunc(j.Variables, func(v Variable) bool { return v.Name == name }); i >= 0 {
		return j.Variables[i].from.value, true
	}
	return "", false
}

// Remarks returns the notes and warnings of a sound job, in the order of the files.
func (j *Imported) Remarks() []Remark { return j.report.sorted(j.paths) }

// yamlTerms matches the parts of a problem that make sense only to one who sees the YAML.
var yamlTerms = regexp.MustCompile(`^[^ ]+: | \(the value comes from [^)]*\)$`)

// Err lists the problems of the Connect files, each on a line of its own. It takes
// those that were found in YAML, and moves each to the line that caused it.
// Unknown keys are listed too, since a mistyped key explains a missing one.
func (j *Imported) Err(found []config.Problem) error {
	all := report{slices.Clone(j.report.remarks)}
	faulty := map[Place]bool{}
	for _, remark := range all.remarks {
		if remark.Severity == Problem {
			faulty[remark.Place] = true
		}
	}
	for _, problem := range found {
		switch from := j.origins[min(problem.Line, len(j.origins))-1]; {
		case from.present && !faulty[from.Place]:
			all.fail(from, "%s", yamlTerms.ReplaceAllString(problem.Message, ""))
		case len(faulty) == 0:
			// Otherwise it is likely to follow from a problem that is already told.
			all.fail(setting{Place: from.Place}, "%s", problem.Message)
		}
	}
	if !all.failed() {
		return nil
	}
	var lines []error
	for _, remark := range all.sorted(j.paths) {
		if remark.Severity == Problem || remark.stray {
			lines = append(lines, errors.New(remark.String()))
		}
	}
	return errors.Join(lines...)
}

package pipeline

import (
	"errors"
	"fmt"
	"slices"

	"streamctl/connectors/file"
	"streamctl/engine"
	"streamctl/internal/config"
	"streamctl/internal/dataflow"
	"streamctl/internal/replay"
	"streamctl/internal/seek"
)

// Replay returns the means to send dead letters through the pipeline again.
func (p *Pipeline) Replay(options Options) *replay.Job {
	return &replay.Job{Nodes: p.nodes, Parallelism: p.settings.Parallelism, Options: p.runtimeOptions(options)}
}

// LettersInFile returns a source of the JSON values in a file, or for "-" on standard input.
func LettersInFile(path string) (engine.Source, error) {
	env := config.Environment{Dir: ".", LookupEnv: func(string) (string, bool) { return path, true }}
	doc, source := config.Parse([]byte(`{paths: ["${LETTERS}"], format: json}`), env), file.Source.New()
	doc.Decode(doc.Top(), source)
	if problems := doc.Problems(); len(problems) > 0 {
		return nil, fmt.Errorf("%s: %s", path, problems[0].Message)
	}
	return source, nil
}

// LettersInTopic returns a source for a topic on the brokers of the first sink that writes dead letters to Kafka.
func (p *Pipeline) LettersInTopic(topic string, since seek.Target) (engine.Source, error) {
	carriesLetters := map[*dataflow.Step]bool{}
	for _, step := range p.plan().Steps {
		carriesLetters[step] = slices.ContainsFunc(step.Edges, func(e dataflow.Edge) bool { return e.Errors || carriesLetters[e.From] })
		if archive, readsBack := step.Sink.(seek.Archive); readsBack && carriesLetters[step] {
			return archive.ReadBack(topic, since)
		}
	}
	return nil, errors.New("no kafka sink of the pipeline reads an errors output, so the topic's brokers are unknown")
}

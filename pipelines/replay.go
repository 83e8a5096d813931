package pipelines

import (
	"errors"
	"fmt"

	"streamctl/connectors/file"
	"streamctl/engine"
	"streamctl/pipelines/admin/replay"
)

// Replay returns the means to send dead letters through the pipeline again.
func (p Admin) Replay(options Options) *replay.Replayer {
	return &replay.Replayer{Nodes: p.nodes, Parallelism: p.settings.Parallelism, Options: p.runtimeOptions(options)}
}

// LettersInFile returns a source of the JSON values in a file, or for "-" on standard input.
func LettersInFile(path string) (engine.Source, error) {
	// A letter holds a key, a row and the row before, whose JSON can take six bytes for one.
	const largest = 24 * engine.MaxRecordSize
	source, err := file.JSONValues(path, largest)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return source, nil
}

// LettersInTopic returns a source for a topic on the brokers of the first sink that writes dead letters to Kafka.
func (p Admin) LettersInTopic(topic string, since engine.Goal) (engine.Source, error) {
	for _, step := range p.plan().Steps {
		if archive := step.SinkTraits().Archive; archive != nil && step.GetsLetters() {
			return archive(topic, since)
		}
	}
	return nil, errors.New("no kafka sink of the pipeline reads an errors output, so the topic's brokers are unknown")
}

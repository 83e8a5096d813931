package connect

import (
	"errors"
	"path/filepath"
	"regexp"
	"strings"

	"streamctl/engine/config"
	"streamctl/internal/textfile"
)

// maxSize is that of a pipeline file.
const maxSize = 4 << 20

// File is a Connect file that has been read.
type File struct {
	Path string
	Data []byte
}

var (
	pipelineSection = regexp.MustCompile(`(?m)^(sources|sinks)\s*:|[{,]\s*"?(sources|sinks)"?\s*:\s*\{`)
	connectKey      = regexp.MustCompile(`(?m)(^|")[ \t]*(connector\.class|bootstrap\.servers|target\.base\.path|(ml|synxdb|hoodie)\.[\w.]+)"?[ \t]*[=:]`)
)

// IsConnect tells a Connect file from a pipeline file: by its extension, or else by its keys.
func (f File) IsConnect() bool {
	// The keys are ASCII, so they are found in an encoding that parse will refuse.
	text, err := f.text()
	if err != nil {
		text = string(f.Data)
	}
	switch extension := strings.ToLower(filepath.Ext(f.Path)); {
	case extension == ".properties":
		return true
	case extension == ".yaml", extension == ".yml", pipelineSection.MatchString(text):
		return false
	default:
		return extension == ".json" || connectKey.MatchString(text)
	}
}

func (f File) isJSON(text string) bool {
	text = strings.TrimLeft(text, jsonBlanks)
	return strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") || strings.EqualFold(filepath.Ext(f.Path), ".json")
}

func (f File) text() (string, error) { return textfile.UTF8.Decode(string(f.Data)) }

func (f File) parse(r *report) []*section {
	at := setting{Place: Place{f.Path, config.Start}}
	if len(f.Data) > maxSize {
		r.fail(at, "a Connect file may hold at most 4 MiB")
		return nil
	}
	text, err := f.text()
	if bad, is := errors.AsType[*textfile.EncodingError](err); is {
		at.Position = config.Position{Line: bad.Line, Column: bad.Column}
	}
	switch {
	case err != nil:
		r.fail(at, "%v", err)
		return nil
	case strings.TrimSpace(text) == "" && f.isJSON(text):
		r.fail(at, "the file is empty")
		return nil
	case f.isJSON(text):
		return parseJSON(f.Path, text, r)
	default:
		return []*section{parseProperties(f.Path, text, r)}
	}
}

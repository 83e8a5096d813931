package rows

import (
	"bytes"
	"io"

	"github.com/parquet-go/parquet-go"
)

const footerSchema = "parquet.avro.schema"

// ParquetSchema returns the Avro schema that a base file was written with, or "" if it does not say.
func ParquetSchema(r io.ReaderAt, size int64) (string, error) {
	file, err := openParquet(r, size, 64<<10)
	if err != nil {
		return "", err
	}
	text, _ := file.Lookup(footerSchema)
	return text, nil
}

// EmptyParquet returns a file with no rows, whose footer holds some keys and values.
func EmptyParquet(footer [][2]string) ([]byte, error) {
	var file bytes.Buffer
	w := parquet.NewGenericWriter[struct{ Unused int64 }](&file)
	for _, pair := range footer {
		w.SetKeyValueMetadata(pair[0], pair[1])
	}
	err := w.Close()
	return file.Bytes(), err
}

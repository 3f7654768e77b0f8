//! Encodes samples for Prometheus's remote write receiver.

/// `text` has lines of `name{label="value",…} value seconds`, with no commas in the values.
pub fn body(text: &str) -> Vec<u8> {
    let request: Vec<u8> = text
        .lines()
        .flat_map(|line| field(1, &series(line)))
        .collect();
    // Snappy, as one literal with a length of four bytes.
    let length = (request.len() as u32 - 1).to_le_bytes().to_vec();
    [varint(request.len() as u64), vec![0xfc], length, request].concat()
}

fn series(line: &str) -> Vec<u8> {
    let (name, rest) = line.split_once('{').unwrap();
    let (labels, sample) = rest.split_once("} ").unwrap();
    let labels = labels.split(',').map(|pair| pair.split_once('=').unwrap());
    let mut labels: Vec<_> = labels.chain([("__name__", name)]).collect();
    labels.sort();
    let label = |(name, value): (&str, &str)| {
        let value = value.trim_matches('"').as_bytes();
        field(1, &[field(1, name.as_bytes()), field(2, value)].concat())
    };
    let (value, time) = sample.split_once(' ').unwrap();
    let value = value.parse::<f64>().unwrap().to_le_bytes().to_vec();
    let time = varint(time.replace('.', "").parse().unwrap());
    let sample = field(2, &[vec![0x09], value, vec![0x10], time].concat());
    labels.into_iter().flat_map(label).chain(sample).collect()
}

fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    let length = varint(bytes.len() as u64);
    [vec![(number << 3) | 2], length, bytes.to_vec()].concat()
}

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

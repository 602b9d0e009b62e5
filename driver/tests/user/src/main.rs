include!(concat!(env!("OUT_DIR"), "/tilekiln.rs"));

fn main() {
    for (file, bytes) in FILES {
        assert!(MANIFEST.contains(file) && !bytes.is_empty());
        println!("{file}");
    }
}

//! A PE file's headers, and the way from an address to its bytes.

use crate::Result;
use crate::error::{Within, refuse};
use object::LittleEndian;
use object::pe::{
    IMAGE_NT_OPTIONAL_HDR64_MAGIC, ImageDosHeader, ImageFileHeader, ImageNtHeaders32,
    ImageNtHeaders64,
};
use object::read::pe::{
    DataDirectories, ImageNtHeaders, ImageOptionalHeader, SectionTable, optional_header_magic,
};

/// Each address is looked up in all of them. Linkers write a few dozen at most.
const MOST_SECTIONS: usize = 256;

/// A file whose headers are whole. The rest may be cut short.
pub struct Image<'a> {
    pub file: &'a [u8],
    pub header: &'a ImageFileHeader,
    pub is_64: bool,
    pub base: u64,
    pub entry_point: u32,
    pub sections: SectionTable<'a>,
    directories: DataDirectories<'a>,
}

impl<'a> Image<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Image<'a>> {
        let image = optional_header_magic(file).and_then(|magic| match magic {
            IMAGE_NT_OPTIONAL_HDR64_MAGIC => Image::parse_as::<ImageNtHeaders64>(file),
            _ => Image::parse_as::<ImageNtHeaders32>(file),
        });
        let image = image.within("the PE header")?;
        if image.sections.len() > MOST_SECTIONS {
            refuse!("has {} sections, and the limit is {MOST_SECTIONS}", image.sections.len());
        }
        Ok(image)
    }

    fn parse_as<Headers: ImageNtHeaders>(file: &'a [u8]) -> object::Result<Image<'a>> {
        let mut offset = ImageDosHeader::parse(file)?.nt_headers_offset().into();
        let (headers, directories) = Headers::parse(file, &mut offset)?;
        Ok(Image {
            file,
            header: headers.file_header(),
            is_64: headers.is_type_64(),
            base: headers.optional_header().image_base(),
            entry_point: headers.optional_header().address_of_entry_point(),
            sections: headers.sections(file, offset)?,
            directories,
        })
    }

    pub fn machine(&self) -> u16 {
        self.header.machine.get(LittleEndian)
    }

    /// The address and size of a data directory, if the file has it.
    pub fn directory(&self, number: usize) -> Option<(u32, u32)> {
        self.directories.get(number).map(|directory| directory.address_range())
    }

    /// Where an address lies in the file, and how many bytes of its section follow.
    pub fn place(&self, address: u32) -> Result<(u32, u32)> {
        let Some(place) = self.sections.pe_file_range_at(address) else {
            refuse!("no section holds the address {address:#x}")
        };
        Ok(place)
    }

    /// The bytes from an address to the end of its section, or of the file if that comes first.
    pub fn from(&self, address: u32) -> Result<&'a [u8]> {
        let (offset, bytes) = self.place(address)?;
        let rest = self.file.get(offset as usize..).unwrap_or_default();
        Ok(&rest[..rest.len().min(bytes as usize)])
    }

    /// Exactly `bytes` from an address.
    pub fn at(&self, address: u32, bytes: u32) -> Result<&'a [u8]> {
        if bytes == 0 {
            return Ok(&[]);
        }
        let rest = self.from(address)?;
        let Some(part) = rest.get(..bytes as usize) else {
            refuse!(
                "is cut short: it claims {bytes} bytes at the address {address:#x}, where its \
                 section has {}",
                rest.len()
            )
        };
        Ok(part)
    }

    pub fn word(&self, address: u32) -> Result<u32> {
        Ok(u32::from_le_bytes(self.at(address, 4)?.as_chunks().0[0]))
    }
}
